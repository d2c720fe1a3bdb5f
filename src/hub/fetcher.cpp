#include "hub/fetcher.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "hub/checksum.h"
#include "hub/disk.h"
#include "hub/hf_cache.h"
#include "hub/partial_file.h"
#include "hub/progress.h"
#include "hub/retry.h"
#include "hub/settings.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxTriesWithoutProgress = 6;
constexpr std::uint64_t kFirstRangeBytes = 64 * kKiB;
constexpr std::size_t kPathKeyDigits = 16;
constexpr std::string_view kPartialExtension = ".part";

/// Stands for a file's path in the name of its download, so that the hub never chooses that name.
std::string path_key(const RepositoryFile& file) {
  return sha256(file.path).substr(0, kPathKeyDigits);
}

/// Thrown to stop a server that sends more than the file's size, or than was asked for.
struct TooManyBytes {};

}  // namespace

/// One bar for all the files of a fetch.
class Fetcher::Progress {
 public:
  Progress(const std::string& id, ProgressBar::Show show) : bar_("Downloading " + id, show) {}

  void expect(std::uint64_t bytes, std::uint64_t already_here) {
    total_ += bytes;
    done_ += already_here;
  }
  void gain(std::uint64_t bytes) { bar_.update(done_ += bytes, total_); }
  void lose(std::uint64_t bytes) { done_ -= bytes; }
  void clear() { bar_.clear(); }
  std::uint64_t bytes_left() const { return total_ - done_; }

 private:
  ProgressBar bar_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
};

Fetcher::Fetcher(const std::string& id, fs::path work_folder, Fallback fallback)
    : work_folder_(std::move(work_folder)) {
  try {
    if (is_hub_offline()) {
      throw TransportError("HF_HUB_OFFLINE is set. Unset it to reach the hub.", false);
    }
    repository_ = hub_.emplace().list(id);
  } catch (const TransportError& error) {
    std::optional<Repository> cached =
        fallback == Fallback::kHuggingFaceCache ? list_cached_repository(id) : std::nullopt;
    if (!cached) {
      throw;
    }
    write_log(is_hub_offline() ? LogLevel::kInfo : LogLevel::kWarning,
              fmt::format("using the Hugging Face cache's copy of {}: {}", id, error.what()));
    repository_ = std::move(*cached);
  }
}

Fetcher::~Fetcher() {
  remove_if_empty(work_folder_);
}

void Fetcher::identify(std::span<RepositoryFile> files) {
  for (RepositoryFile& file : files) {
    if (file.hash.empty()) {
      hub_->identify(repository_, file);
    }
  }
}

/// The hash is part of the name, so bytes of an older version are never resumed.
fs::path Fetcher::partial_path(const RepositoryFile& file) const {
  return work_folder_ / fmt::format("{}-{}{}", path_key(file), file.hash, kPartialExtension);
}

std::optional<fs::path> Fetcher::find_cached(const RepositoryFile& file) const {
  std::optional<fs::path> cached = find_cached_file(repository_, file);
  if (!cached && repository_.is_offline) {
    fail(ErrorKind::kNetwork,
         "the Hugging Face cache has no intact copy of {}. Pull {} when the hub is in reach.",
         file.path, repository_.id);
  }
  return cached;
}

void Fetcher::drop_stale_downloads(std::span<const RepositoryFile> wanted) const {
  if (repository_.is_offline) {
    return;  // the cache's list may be old, or lack files
  }
  std::map<std::string, const RepositoryFile*> file_of_key;
  for (const auto files : {std::span(repository_.files), wanted}) {
    for (const RepositoryFile& file : files) {
      file_of_key[path_key(file)] = &file;
    }
  }
  for (const fs::path& entry : folder_entries(work_folder_)) {
    const auto found = file_of_key.find(entry.filename().string().substr(0, kPathKeyDigits));
    const RepositoryFile* file = found == file_of_key.end() ? nullptr : found->second;
    const bool is_current =
        file != nullptr &&
        (file->hash.empty() || (entry == partial_path(*file) && size_of_file(entry) <= file->size));
    if (!is_current) {
      remove_tree(entry);
    }
  }
}

std::vector<FetchedFile> Fetcher::fetch(std::span<const RepositoryFile> files,
                                        std::uint64_t extra_bytes) {
  make_folder(work_folder_);
  drop_stale_downloads(files);
  std::vector<FetchedFile> fetched;
  Progress progress(repository_.id, ProgressBar::Show::kAlways);
  for (const RepositoryFile& file : files) {
    const std::optional<fs::path> cached = find_cached(file);
    fetched.push_back(
        {.path = cached.value_or(partial_path(file)), .is_cached = cached.has_value()});
    if (!cached) {
      progress.expect(file.size, size_of_file(partial_path(file)).value_or(0));
    }
  }
  require_free_space(work_folder_, progress.bytes_left() + extra_bytes, repository_.id);
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (!fetched[index].is_cached) {
      download(files[index], progress);
    }
  }
  return fetched;
}

std::string Fetcher::read(const RepositoryFile& file) {
  constexpr std::uint64_t kMaxBytes = 64 * kMiB;
  if (file.size > kMaxBytes) {
    fail(ErrorKind::kTooLarge, "{} of {} is larger than the limit of {}", file.path, repository_.id,
         format_bytes(kMaxBytes));
  }
  const std::optional<fs::path> cached = find_cached(file);
  if (!cached) {
    make_folder(work_folder_);
    Progress progress(repository_.id, ProgressBar::Show::kIfSlow);
    progress.expect(file.size, size_of_file(partial_path(file)).value_or(0));
    download(file, progress);
  }
  return read_file(cached.value_or(partial_path(file)), kMaxBytes);
}

ByteSource Fetcher::open_start(const RepositoryFile& file) {
  const std::string name = fmt::format("{}/{}", repository_.id, file.path);
  if (repository_.is_offline) {
    const auto cached = std::make_shared<InputFile>(find_cached(file).value_or(""));
    return {name, cached->size(), std::bind_front(&InputFile::read_at, cached)};
  }
  const auto start = std::make_shared<std::string>();
  const auto read_at = [this, file, start](std::uint64_t offset, std::span<std::byte> destination) {
    const std::uint64_t end = offset + destination.size();
    if (end > start->size()) {
      // Doubling keeps a header of many megabytes to a few requests.
      const auto wanted = std::max<std::uint64_t>({end, 2 * start->size(), kFirstRangeBytes});
      extend_start(file, std::min(wanted, file.size), *start);
    }
    std::ranges::copy(std::as_bytes(std::span(*start)).subspan(offset, destination.size()),
                      destination.begin());
  };
  return {name, file.size, read_at};
}

void Fetcher::extend_start(const RepositoryFile& file, std::uint64_t end, std::string& start) {
  const auto take = [&](std::uint64_t position, std::string_view piece) {
    const bool is_past_end = position + piece.size() > end;
    piece.remove_prefix(std::min<std::uint64_t>(start.size() - position, piece.size()));
    start += piece.substr(0, end - start.size());
    if (is_past_end) {
      throw TooManyBytes();
    }
  };
  for (Retries retries(kMaxTriesWithoutProgress); start.size() < end;) {
    try {
      hub_->download(repository_, file, start.size(), take, end);
      if (start.size() < end) {
        throw TransportError("the hub ended the file early.", true);
      }
    } catch (const TooManyBytes&) {
      return;
    } catch (const TransportError& error) {
      if (start.size() < end && !retries.wait_after(error)) {
        throw;
      }
    }
  }
}

void Fetcher::discard(std::span<const RepositoryFile> files) const {
  for (const RepositoryFile& file : files) {
    remove_tree(partial_path(file));
  }
}

void Fetcher::download(const RepositoryFile& file, Progress& progress) {
  if (size_of_file(partial_path(file)).value_or(0) > 0) {
    progress.clear();  // checking those bytes may draw a bar of its own
  }
  PartialFile partial(partial_path(file), file);
  if (partial.size() > 0 && partial.size() < file.size) {
    log_info("Resuming {} after {}", file.path, format_bytes(partial.size()));
  }
  // A second try, from the start, mends bytes that a crash or a faulty link spoiled.
  for (const bool is_last_try : {false, true}) {
    receive(file, partial, progress);
    const std::uint64_t received = partial.size();
    if (partial.verify()) {
      return;
    }
    progress.lose(received);
    progress.clear();
    if (!is_last_try) {
      log_warning("{} does not match its hash; downloading it again", file.path);
    }
  }
  fail(ErrorKind::kNetwork,
       "{} of {} arrived corrupt twice: it does not match the {} checksum that the hub lists. It "
       "was not stored. Check any proxy or mirror (HF_ENDPOINT), and try again.",
       file.path, repository_.id, kind_of_hash(file.hash) == HashKind::kSha256 ? "SHA-256" : "git");
}

/// Returns when `partial` has the file's size, or when the server has shown that it is another.
void Fetcher::receive(const RepositoryFile& file, PartialFile& partial, Progress& progress) {
  const auto take = [&](std::uint64_t position, std::string_view piece) {
    if (position + piece.size() > file.size) {
      throw TooManyBytes();
    }
    // A server that ignores Range sends again what is here already.
    piece.remove_prefix(std::min<std::uint64_t>(partial.size() - position, piece.size()));
    partial.append(piece);
    progress.gain(piece.size());
  };
  Retries retries(kMaxTriesWithoutProgress);
  while (partial.size() < file.size) {
    const std::uint64_t size_before = partial.size();
    try {
      progress.gain(0);
      hub_->download(repository_, file, partial.size(), take);
      if (partial.size() == size_before) {
        throw TransportError("the hub ended the file early.", true);
      }
    } catch (const TooManyBytes&) {
      return;
    } catch (const TransportError& error) {
      progress.clear();
      if (partial.size() > size_before) {
        retries.reset();
      }
      if (partial.size() < file.size && !retries.wait_after(error)) {
        fail(ErrorKind::kNetwork,
             "the download of {} stopped at {} of {}: {}\nRun the same command again to resume it.",
             file.path, format_bytes(partial.size()), format_bytes(file.size), error.what());
      }
    }
  }
}

}  // namespace rung
