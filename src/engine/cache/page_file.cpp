#include "engine/cache/page_file.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/error.h"
#include "model/sequence.h"

namespace rung {
namespace {

constexpr std::array<char, 8> kMagic = {'r', 'u', 'n', 'g', 'p', 'a', 'g', 'e'};
constexpr std::uint32_t kFormatVersion = 1;

/// In the machine's own byte order, like the page.
struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kFormatVersion;
  std::uint32_t token_count = 0;
  std::uint64_t checksum = 0;
  std::array<Token, kPageTokens> tokens = {};
};
static_assert(std::has_unique_object_representations_v<Header>);

/// Covers the name, so that a sound page of another model, scope or position fails it.
std::uint64_t checksum_of(const std::string& name, std::span<const std::byte> page) {
  return XXH3_64bits(page.data(), page.size()) ^ XXH3_64bits(name.data(), name.size());
}

[[noreturn]] void fail_as_damaged(const InputFile& file) {
  fail(ErrorKind::kBadFile, "{} is damaged, or is not what its name says", file.path().string());
}

}  // namespace

CacheEntry entry_of_page(const std::string& parent, std::span<const Token> tokens) {
  return {.group = parent, .name = make_key(parent, std::as_bytes(tokens))};
}

std::uint64_t page_file_bytes(std::uint64_t page_bytes) {
  return sizeof(Header) + page_bytes;
}

void write_page_file(CacheFolder& folder, const CacheEntry& entry, std::span<const Token> tokens,
                     std::span<const std::byte> page, std::int64_t time) {
  Header header = {.token_count = static_cast<std::uint32_t>(tokens.size()),
                   .checksum = checksum_of(entry.name, page)};
  std::ranges::copy(tokens, header.tokens.begin());
  folder.write(entry, {std::as_bytes(std::span(&header, 1)), page}, time);
}

PageFile::PageFile(const CacheFolder& folder, const CacheEntry& entry, std::uint64_t page_bytes)
    : file_(folder.path_of(entry)), name_(entry.name) {
  Header header;
  file_.read_at(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.magic != kMagic || header.version != kFormatVersion ||
      header.token_count > kPageTokens || file_.size() != page_file_bytes(page_bytes)) {
    fail_as_damaged(file_);
  }
  tokens_.assign(header.tokens.begin(), header.tokens.begin() + header.token_count);
  checksum_ = header.checksum;
  if (entry_of_page(entry.group, tokens_).name != name_) {
    fail_as_damaged(file_);
  }
}

void PageFile::read(std::span<std::byte> page) const {
  file_.read_at(sizeof(Header), page);
  if (checksum_of(name_, page) != checksum_) {
    fail_as_damaged(file_);
  }
}

}  // namespace rung
