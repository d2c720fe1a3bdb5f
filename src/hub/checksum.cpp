#include "hub/checksum.h"

#include <array>
#include <span>

#include <openssl/evp.h>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "hub/progress.h"

namespace rung {
namespace {

constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;

void require_success(bool has_succeeded) {
  if (!has_succeeded) {
    fail(ErrorKind::kUnsupported, "OpenSSL cannot compute a hash. Check its configuration.");
  }
}

}  // namespace

bool is_hash(std::string_view text) {
  return ascii::is_hex(text, kSha256Digits) || ascii::is_hex(text, kSha1Digits);
}

HashKind kind_of_hash(std::string_view hash) {
  return hash.size() == kSha1Digits ? HashKind::kGitBlob : HashKind::kSha256;
}

Hasher::Hasher(HashKind kind, std::uint64_t file_bytes)
    : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* algorithm = kind == HashKind::kGitBlob ? EVP_sha1() : EVP_sha256();
  require_success(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
  if (kind == HashKind::kGitBlob) {
    add(fmt::format("blob {}{}", file_bytes, '\0'));
  }
}

void Hasher::add(std::string_view bytes) {
  require_success(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

void Hasher::add_file(const std::filesystem::path& path, std::string_view name) {
  const InputFile file(path);
  ProgressBar bar(fmt::format("Checking {}", name), ProgressBar::Show::kIfSlow);
  std::string block;
  for (std::uint64_t done = 0; done < file.size();) {
    block.resize(std::min(kMiB, file.size() - done));
    file.read_at(done, std::as_writable_bytes(std::span(block)));
    add(block);
    done += block.size();
    bar.update(done, file.size());
  }
}

std::string Hasher::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  require_success(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  std::string hex;
  for (const unsigned byte : std::span(digest).first(size)) {
    hex += fmt::format("{:02x}", byte);
  }
  return hex;
}

std::string sha256(std::string_view bytes) {
  Hasher hasher(HashKind::kSha256, bytes.size());
  hasher.add(bytes);
  return hasher.finish();
}

std::string hash_file(const std::filesystem::path& path, HashKind kind, std::string_view name) {
  Hasher hasher(kind, InputFile(path).size());
  hasher.add_file(path, name);
  return hasher.finish();
}

}  // namespace rung
