#include "weights/file_faults.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/units.h"

namespace rung {
namespace {

/// Far above any real tensor, and low enough that its size in bytes cannot overflow.
constexpr std::uint64_t kMaxTensorValues = std::uint64_t{1} << 48;

constexpr std::string_view kRepair = "Download it again; `rung pull` repairs a model in the store.";

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr std::string_view kWebPage =
    "a web page. Download the file itself: its address has /resolve/ in place of /blob/.";
constexpr std::string_view kOldFormat = "in the older GGML format. Download a GGUF of the model.";

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to get the real file."},
    {0, "<", kWebPage},
    {0, "lmgg", kOldFormat},
    {0, "fmgg", kOldFormat},
    {0, "tjgg", kOldFormat},
    {0, "PK\3\4", "a zip archive or a PyTorch checkpoint. Use the model's safetensors or a GGUF."},
    {0, "GGUF", "a GGUF file. Give it a name that ends in .gguf, and use it as it is."},
    {8, "{\"", "a safetensors file. Name the folder that holds it and its config.json."},
    {0, "{", "JSON text, perhaps a server's error message. Download the model again."},
});

}  // namespace

std::string printable(std::string_view name) {
  constexpr std::size_t kMaxLength = 120;
  std::string result;
  for (const char character : name.substr(0, kMaxLength)) {
    result += character >= ' ' && character <= '~' ? character : '?';
  }
  return name.size() > kMaxLength ? result + "..." : result;
}

void fail_as_inconsistent(const std::filesystem::path& path, std::string_view fault) {
  fail(ErrorKind::kBadFile, "{} is inconsistent: {}. {}", path.string(), fault, kRepair);
}

void fail_as_cut_short(const ByteSource& file, std::string_view what, std::uint64_t end) {
  fail(ErrorKind::kBadFile, "{} is cut short: {} ends at byte {} but the file has {}. {}",
       file.path().string(), what, format_count(end), format_count(file.size()), kRepair);
}

void fail_as_other_format(const ByteSource& file, std::string_view format) {
  const std::string path = file.path().string();
  if (file.size() == 0) {
    fail(ErrorKind::kBadFile, "{} is empty. {}", path, kRepair);
  }
  std::string start(std::min<std::uint64_t>(file.size(), 256), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  // Text may open with a byte-order mark or blank lines.
  const std::size_t text_start =
      std::min(start.find_first_not_of("\xEF\xBB\xBF \t\r\n"), start.size());
  for (const Signature& signature : kSignatures) {
    const std::size_t offset = signature.offset > 0 ? signature.offset : text_start;
    if (offset < start.size() &&
        std::string_view(start).substr(offset).starts_with(signature.bytes)) {
      fail(ErrorKind::kBadFile, "{} is not a {} file: it is {}", path, format,
           signature.description);
    }
  }
  fail(ErrorKind::kBadFile, "{} is not a {} file, or its start is damaged. {}", path, format,
       kRepair);
}

std::uint64_t count_values(const ByteSource& file, const TensorInfo& tensor) {
  std::uint64_t values = 1;
  for (const std::uint64_t length : tensor.shape) {
    if (length > kMaxTensorValues / std::max<std::uint64_t>(values, 1)) {
      fail_as_inconsistent(file.path(),
                           fmt::format("tensor {} is impossibly large", printable(tensor.name)));
    }
    values *= length;
  }
  return values;
}

void check_tensor_places(const ByteSource& file, std::span<const TensorInfo> tensors) {
  std::vector<const TensorInfo*> in_file_order;
  in_file_order.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) {
    in_file_order.push_back(&tensor);
  }
  std::ranges::sort(in_file_order, {}, [](const TensorInfo* tensor) {
    return std::pair(tensor->offset, tensor->bytes);
  });
  const TensorInfo* previous = nullptr;
  for (const TensorInfo* tensor : in_file_order) {
    std::uint64_t end = 0;
    if (__builtin_add_overflow(tensor->offset, tensor->bytes, &end)) {
      end = UINT64_MAX;
    }
    if (end > file.size()) {
      fail_as_cut_short(file, "tensor " + printable(tensor->name), end);
    }
    if (previous != nullptr && previous->offset + previous->bytes > tensor->offset) {
      fail_as_inconsistent(file.path(),
                           fmt::format("tensors {} and {} overlap", printable(previous->name),
                                       printable(tensor->name)));
    }
    previous = tensor;
  }
}

}  // namespace rung
