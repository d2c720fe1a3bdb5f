// The two hashes by which the hub names files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace rung {

enum class HashKind {
  kSha256,   // large files
  kGitBlob,  // small ones: the SHA-1 of "blob <size>\0" and the contents
};

/// Whether `text` is a hash of either kind, in lower-case hexadecimal.
bool is_hash(std::string_view text);

/// The length tells the kinds apart.
HashKind kind_of_hash(std::string_view hash);

class Hasher {
 public:
  /// `file_bytes` is the size of the whole file.
  Hasher(HashKind kind, std::uint64_t file_bytes);

  void add(std::string_view bytes);

  /// Adds a whole file, with a progress bar if that is slow. `name` stands for it in the bar.
  void add_file(const std::filesystem::path& path, std::string_view name);

  /// Call it once.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);

std::string hash_file(const std::filesystem::path& path, HashKind kind, std::string_view name);

}  // namespace rung
