// Reads a folder's JSON and text files, so that a value of the wrong type is blamed on its file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json.h"
#include "text/hf/draft.h"

namespace rung {

/// Null if `object` is not one or lacks the key.
inline const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto entry = object.find(key);
  return entry != object.end() ? *entry : absent;
}

/// Null counts as absent, as it does in Python.
inline bool flag(const Json& object, const char* key, bool fallback = false) {
  const Json& value = member(object, key);
  return value.is_null() ? fallback : value.get<bool>();
}

/// Returns what `use` makes of the file's object.
template <typename Use>
auto with_json_file(const std::filesystem::path& path, const Use& use) {
  const Json root =
      parse_json(read_file(path, kMaxTokenizerFileBytes), path.string(), ErrorKind::kBadFile);
  if (!root.is_object()) {
    fail(ErrorKind::kBadFile, "{} must hold a JSON object. Download it again.", path.string());
  }
  try {
    return use(root);
  } catch (const Json::exception& error) {
    const std::string_view detail = error.what();
    fail(ErrorKind::kBadFile, "{} has a value of the wrong type ({}). Download it again.",
         path.string(), detail.substr(detail.find(' ') + 1));
  }
}

/// Without a byte-order mark, and with CRLF read as LF.
inline std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string contents = read_file(path, kMaxTokenizerFileBytes);
  if (contents.find('\0') != std::string::npos) {
    fail(ErrorKind::kBadFile, "{} is not UTF-8 text. Save it as UTF-8.", path.string());
  }
  std::string text;
  for (std::size_t index = contents.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
       index < contents.size(); ++index) {
    if (contents[index] != '\r' || contents[index + 1] != '\n') {
      text += contents[index];
    }
  }
  return text;
}

}  // namespace rung
