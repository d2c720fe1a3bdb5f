// Reading files by position, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace rung {

/// Throws the Error for a failed system call on `path`, such as "cannot write X: the disk is full".
[[noreturn]] void fail_on_file(std::string_view action, const std::filesystem::path& path,
                               int error_number);

/// An open regular file. Reads are safe from several threads at once.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(InputFile&& other) noexcept;
  InputFile& operator=(InputFile&& other) noexcept;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }

  /// Fills all of `destination`, or throws.
  void read_at(std::uint64_t offset, std::span<std::byte> destination) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

/// A new file that takes its name only at `commit`. Until then the old file, if any, is untouched,
/// and a failure or a crash leaves nothing under that name.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  std::uint64_t size() const { return size_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_path_;
  bool has_temporary_name_ = false;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

/// A file's bytes as they are; pipes work too. Throws kTooLarge past `max_bytes`.
std::string read_file(const std::filesystem::path& path, std::uint64_t max_bytes);

void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace rung
