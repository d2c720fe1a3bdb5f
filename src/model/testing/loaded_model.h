// What the tests of the forward pass share: a model with its threads and budget, and comparisons.
#pragma once

#include <cmath>
#include <cstring>
#include <random>

#include "base/file.h"
#include "base/units.h"
#include "model/model.h"

namespace rung {

inline const std::filesystem::path kFamilies = "tests/fixtures/families";

template <typename T>
std::vector<T> read_array(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, kGiB);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

struct Loaded {
  explicit Loaded(const std::filesystem::path& path, const ModelOptions& options = {},
                  int threads = 1, std::uint64_t memory = kGiB)
      : pool(threads), budget(memory), model(GgufFile(path), options, pool, budget) {}

  /// The logits of every token.
  std::vector<float> append(Sequence& sequence, std::span<const Token> tokens) {
    const BatchResult result =
        model.forward({.entries = {{&sequence, tokens, static_cast<int>(tokens.size())}}});
    return {result.logits.begin(), result.logits.end()};
  }

  std::vector<float> run(std::span<const Token> tokens) {
    Sequence sequence = model.new_sequence();
    return append(sequence, tokens);
  }

  ThreadPool pool;
  MemoryBudget budget;
  Model model;
};

inline std::filesystem::path model_of(const std::string& family) {
  return kFamilies / family / "model.gguf";
}

inline std::vector<Token> random_tokens(int count, const Model& model, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) {
    token = static_cast<Token>(random() % model.spec().vocabulary_size);
  }
  return tokens;
}

/// The root of the summed squared differences, as a share of the expected values' own.
inline double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double difference = 0;
  double size = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    difference += std::pow(actual.at(index) - expected[index], 2);
    size += std::pow(expected[index], 2);
  }
  return std::sqrt(difference / size);
}

inline bool same_bits(std::span<const float> left, std::span<const float> right) {
  return left.size() == right.size() &&
         std::memcmp(left.data(), right.data(), left.size_bytes()) == 0;
}

}  // namespace rung
