#include "hub/repository.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/utf8.h"
#include "hub/checksum.h"

namespace rung {

bool is_safe_path(std::string_view path) {
  const std::string enclosed = "/" + std::string(path) + "/";
  const auto holds = [&enclosed](std::string_view part) {
    return enclosed.find(part) != std::string::npos;
  };
  return !holds("//") && !holds("/./") && !holds("/../") && !holds("\\") &&
         std::ranges::none_of(path, ascii::is_control) &&
         find_invalid_utf8(path) == std::string_view::npos;
}

const RepositoryFile* find_file(std::span<const RepositoryFile> files, std::string_view path) {
  const auto found = std::ranges::find(files, path, &RepositoryFile::path);
  return found == files.end() ? nullptr : &*found;
}

std::string fingerprint(std::span<const RepositoryFile> files) {
  std::vector<std::string> lines;
  for (const RepositoryFile& file : files) {
    lines.push_back(file.hash + " " + file.path);
  }
  std::ranges::sort(lines);
  return sha256(ascii::join(lines));
}

}  // namespace rung
