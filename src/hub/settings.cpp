#include "hub/settings.h"

#include <charconv>
#include <cstdlib>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "net/http_client.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

/// The first of `names` that is set and not blank.
std::string_view variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && !ascii::trim(value).empty()) {
      return ascii::trim(value);
    }
  }
  return {};
}

bool is_true(std::string_view value) {
  const std::string word = ascii::lower(value);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

/// The path in one of `names`, or else `child` of `parent`. Empty if both are unknown.
fs::path path_or(std::initializer_list<const char*> names, const fs::path& parent,
                 std::string_view child) {
  if (const std::string_view value = variable(names); !value.empty()) {
    return fs::absolute(expand_home(value));
  }
  return parent.empty() ? parent : parent / child;
}

fs::path hf_home() {
  return path_or({"HF_HOME"}, path_or({"XDG_CACHE_HOME"}, variable({"HOME"}), ".cache"),
                 "huggingface");
}

std::string checked_token(std::string_view text, std::string_view where) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  text = ascii::trim(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  if (!std::ranges::all_of(text, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    fail(ErrorKind::kBadFile, "{} must hold one token as plain ASCII text, and nothing else",
         where);
  }
  return std::string(text);
}

}  // namespace

fs::path expand_home(std::string_view path) {
  const std::string_view home = variable({"HOME"});
  return path.starts_with("~/") && !home.empty() ? fs::path(home) / path.substr(2) : path;
}

fs::path store_folder() {
  fs::path folder = path_or({"RUNG_HOME"}, variable({"HOME"}), ".cache/rung");
  if (folder.empty()) {
    fail(ErrorKind::kIo, "there is no home folder for the model store. Set RUNG_HOME to a folder.");
  }
  return folder;
}

fs::path hf_cache_folder() {
  return path_or({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home(), "hub");
}

std::string hub_endpoint() {
  const std::string endpoint(ascii::trim(variable({"HF_ENDPOINT"}), "/"));
  if (!endpoint.empty() && url_origin(endpoint).empty()) {
    fail(ErrorKind::kInvalidRequest,
         "HF_ENDPOINT must be an address that starts with https:// or http://, not \"{}\"",
         printable_url(endpoint));
  }
  return endpoint.empty() ? "https://huggingface.co" : endpoint;
}

std::string hub_token() {
  if (is_true(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) {
    return {};
  }
  if (const auto token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}); !token.empty()) {
    return checked_token(token, "HF_TOKEN");
  }
  const fs::path file = path_or({"HF_TOKEN_PATH"}, hf_home(), "token");
  std::error_code unreadable;
  if (!fs::exists(file, unreadable)) {
    return {};
  }
  return checked_token(read_file(file, 64 * kKiB), file.string());
}

bool is_hub_offline() {
  return is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
}

std::chrono::seconds hub_stall_timeout() {
  constexpr std::chrono::seconds kDefault(20);
  const std::string_view text = variable({"HF_HUB_DOWNLOAD_TIMEOUT"});
  const char* end = text.data() + text.size();
  int seconds = 0;
  if (std::from_chars(text.data(), end, seconds).ptr == end && seconds > 0) {
    return std::chrono::seconds(seconds);
  }
  if (!text.empty()) {
    log_warning("HF_HUB_DOWNLOAD_TIMEOUT={} is not a positive whole number of seconds; using {}",
                text, kDefault.count());
  }
  return kDefault;
}

}  // namespace rung
