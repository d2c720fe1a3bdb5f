// What has been learned of one model's routing: how often each expert is used, and which follow
// which. It decides what is cached and read ahead, so it changes timing and never a result.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/metadata.h"

namespace rung {

struct RoutingShape {
  int layers = 0;
  int experts = 0;
  int used = 0;  // by one token in one layer
};

class RoutingHistory {
 public:
  explicit RoutingHistory(RoutingShape shape);

  static std::uint64_t memory_bytes(RoutingShape shape);

  const RoutingShape& shape() const { return shape_; }
  /// How many tokens it has learned from.
  std::uint64_t tokens() const { return tokens_; }

  /// `choices` is [tokens, used]. `earlier` is the same tokens' choices in the layer before, or
  /// empty.
  void record(int layer, std::span<const int> choices, std::span<const int> earlier);

  /// That the next token uses an expert, going by the last few tokens and by the long run.
  float chance(int layer, int expert) const;
  /// The same, by the long run alone.
  float usual_chance(int layer, int expert) const { return usual_[index(layer, expert)]; }
  /// That a token uses it, given that it used the experts `earlier` in the layer before.
  float chance_after(std::span<const int> earlier, int layer, int expert) const;

  /// The hit rate of a cache that holds this share of the experts, those of the best `chance`.
  double hit_rate_at(double held) const;

  /// A file that is absent, damaged or of another version is ignored. Returns whether it was read.
  bool load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

 private:
  std::size_t index(int layer, int expert) const {
    return std::size_t{1} * layer * shape_.experts + expert;
  }
  void record_token(int layer, std::span<const int> choices);
  void count_followers(int layer, int earlier, std::span<const int> choices);

  RoutingShape shape_;
  std::uint64_t tokens_ = 0;
  // Averages of use over about two tokens, seventy and two thousand. Only the last is saved.
  std::vector<float> recent_;   // [layers, experts]
  std::vector<float> usual_;    // [layers, experts]
  std::vector<float> lasting_;  // [layers, experts]
  /// [layers, experts of the layer before]: how often that one was used,
  std::vector<std::uint8_t> leads_;
  /// and [.., experts of this layer]: how often each of these then was.
  std::vector<std::uint8_t> follows_;

  /// How often an expert had a `chance` in one band, and how often it was then used.
  struct Band {
    double seen = 0;
    double used = 0;
  };
  std::array<Band, 32> bands_;
};

/// `hit_rate_at` for a model that has no history. It is a fit to Granite 3.1 on English prose.
double typical_hit_rate_at(double held);

/// The name of a model's history file. Quantisations of one model route alike, and share it.
std::string routing_file_name(const Metadata& metadata, RoutingShape shape);

}  // namespace rung
