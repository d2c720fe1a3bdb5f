// Where the store and the hub are, read from the variables that Hugging Face's own tools read.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

namespace rung {

/// $RUNG_HOME, or ~/.cache/rung.
std::filesystem::path store_folder();

/// Empty if there is no home folder to find it in.
std::filesystem::path hf_cache_folder();

/// With no final slash.
std::string hub_endpoint();

/// Empty if there is none. It must never reach a message.
std::string hub_token();

bool is_hub_offline();

std::chrono::seconds hub_stall_timeout();

/// Expands a leading "~/", which no shell has done for a path from a file.
std::filesystem::path expand_home(std::string_view path);

}  // namespace rung
