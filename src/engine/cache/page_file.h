// One KV page on disk: a header with its tokens and a checksum, and then its bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/token.h"
#include "engine/cache/cache_folder.h"

namespace rung {

/// A page is filed under the name of the page before it. Its own name is made of that and its
/// tokens, and so stands for every token from the start.
CacheEntry entry_of_page(const std::string& parent, std::span<const Token> tokens);

std::uint64_t page_file_bytes(std::uint64_t page_bytes);

void write_page_file(CacheFolder& folder, const CacheEntry& entry, std::span<const Token> tokens,
                     std::span<const std::byte> page, std::int64_t time);

/// Throws kNotFound, kIo, or kBadFile for a file that is damaged or belongs elsewhere.
class PageFile {
 public:
  PageFile(const CacheFolder& folder, const CacheEntry& entry, std::uint64_t page_bytes);

  std::span<const Token> tokens() const { return tokens_; }
  void read(std::span<std::byte> page) const;

 private:
  InputFile file_;
  std::string name_;
  std::vector<Token> tokens_;
  std::uint64_t checksum_ = 0;
};

}  // namespace rung
