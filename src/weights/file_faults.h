// The errors that GGUF and safetensors files have in common.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weights/byte_source.h"
#include "weights/tensor_info.h"

namespace rung {

/// A name from a file, made short and safe for a terminal.
std::string printable(std::string_view name);

[[noreturn]] void fail_as_inconsistent(const std::filesystem::path& path, std::string_view fault);

/// `what` should end at byte `end`, which `file` does not reach.
[[noreturn]] void fail_as_cut_short(const ByteSource& file, std::string_view what,
                                    std::uint64_t end);

/// Says what `file` is instead of `format`: a Git LFS pointer, a web page, an older format...
[[noreturn]] void fail_as_other_format(const ByteSource& file, std::string_view format);

/// The product of the tensor's dimensions. Throws if no file could hold that many values.
std::uint64_t count_values(const ByteSource& file, const TensorInfo& tensor);

/// Throws unless every tensor lies inside `file` and no two share a byte.
void check_tensor_places(const ByteSource& file, std::span<const TensorInfo> tensors);

}  // namespace rung
