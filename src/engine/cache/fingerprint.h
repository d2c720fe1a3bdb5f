// Names a file by its contents, without reading it every time.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "engine/cache/cache_folder.h"

namespace rung {

/// A file as it was when this was made.
class FileVersion {
 public:
  explicit FileVersion(std::filesystem::path path);

  /// A hash of all of its bytes, so a copy has the same one. It is remembered in `folder` until
  /// the file is written to. Throws kIo if the file has changed, or kCancelled.
  std::string fingerprint(CacheFolder& folder, const std::function<bool()>& is_cancelled) const;

 private:
  std::filesystem::path path_;
  std::string stamp_;
};

}  // namespace rung
