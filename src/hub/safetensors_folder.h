// A Hugging Face folder to convert, fetched from the hub if need be.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "hub/repository.h"

namespace rung {

class Fetcher;

/// What was downloaded for it is deleted with it, unless an exception is on its way: then the
/// files stay, so that the next try need not fetch them again.
class SafetensorsFolder {
 public:
  explicit SafetensorsFolder(std::filesystem::path path, std::function<void()> clean_up = {});
  SafetensorsFolder(const SafetensorsFolder&) = delete;
  SafetensorsFolder& operator=(const SafetensorsFolder&) = delete;
  ~SafetensorsFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::function<void()> clean_up_;
};

/// Drops the safetensors that the index does not name: some repositories hold the weights twice.
void keep_indexed_shards(const Repository& repository, std::string_view index_json,
                         std::vector<RepositoryFile>& files);

/// `model` is a folder, which is used in place, or `owner/repo`.
SafetensorsFolder fetch_safetensors_folder(std::string_view model);

/// The same for `files` of a repository that is listed already. `fetcher` must outlive the result.
/// The disk must also have room for the model as `stored_quant`, unless that is empty.
SafetensorsFolder fetch_safetensors_folder(Fetcher& fetcher, std::vector<RepositoryFile> files,
                                           std::string_view stored_quant);

}  // namespace rung
