// Small models with random quantised weights, for tests that need more than the fixtures' floats.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "quant/tensor_type.h"

namespace rung {

struct RandomModel {
  /// llama or smallthinker.
  std::string family = "llama";
  int layers = 4;
  /// Zero for a dense model; otherwise each token uses three.
  int experts = 0;
  /// The matrices take these in turn.
  std::vector<TensorType> types;
};

/// A file in the tests' scratch folder, which is removed with this.
class RandomModelFile {
 public:
  explicit RandomModelFile(const RandomModel& model);
  RandomModelFile(const RandomModelFile&) = delete;
  RandomModelFile& operator=(const RandomModelFile&) = delete;
  ~RandomModelFile();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace rung
