#include "weights/experts/routing_history.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/file.h"

namespace rung {
namespace {

// Each token moves the averages this far towards what it chose.
constexpr float kRecentRate = 0.6F;
constexpr float kUsualRate = 0.015F;
constexpr float kLastingRate = 0.0005F;
constexpr float kWeightOfRecent = 0.2F;

/// The file is this, four arrays as they are in memory, and an XXH3 of all that.
struct FileHeader {
  std::array<char, 8> magic = {'r', 'u', 'n', 'g', 'r', 'o', 'u', 't'};
  std::uint32_t version = 1;
  RoutingShape shape;
  std::uint64_t tokens = 0;
};

template <typename T>
void append(std::string& bytes, std::span<const T> values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

template <typename T>
void take(std::string_view& bytes, std::span<T> values) {
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size_bytes());
  bytes.remove_prefix(values.size_bytes());
}

}  // namespace

RoutingHistory::RoutingHistory(RoutingShape shape)
    : shape_(shape),
      recent_(index(shape.layers, 0),
              static_cast<float>(shape.used) / static_cast<float>(shape.experts)),
      usual_(recent_),
      lasting_(recent_),
      leads_(recent_.size()),
      follows_(recent_.size() * shape.experts) {}

std::uint64_t RoutingHistory::memory_bytes(RoutingShape shape) {
  // Twice over, for the copy that is made to save it.
  return std::uint64_t{2} * shape.layers * shape.experts * (shape.experts + 3 * sizeof(float) + 1);
}

void RoutingHistory::count_followers(int layer, int earlier, std::span<const int> choices) {
  std::uint8_t& lead = leads_[index(layer, earlier)];
  const std::span<std::uint8_t> followers(&follows_[index(layer, earlier) * shape_.experts],
                                          shape_.experts);
  // Halving keeps the counts in a byte, and lets old habits fade.
  if (lead == std::numeric_limits<std::uint8_t>::max()) {
    lead /= 2;
    for (std::uint8_t& count : followers) {
      count /= 2;
    }
  }
  ++lead;
  for (const int expert : choices) {
    ++followers[expert];
  }
}

void RoutingHistory::record_token(int layer, std::span<const int> choices) {
  // Bands are narrower among the low chances, where most experts are.
  const auto band_of = [&](int expert) -> Band& {
    const float place = std::sqrt(chance(layer, expert)) * static_cast<float>(bands_.size());
    return bands_[std::min(static_cast<std::size_t>(place), bands_.size() - 1)];
  };
  for (const int expert : choices) {
    ++band_of(expert).used;
  }
  for (int expert = 0; expert < shape_.experts; ++expert) {
    ++band_of(expert).seen;
  }

  const auto move_average = [&](std::vector<float>& averages, float rate) {
    constexpr float kNegligible = 1e-9F;  // and far above the slow denormal numbers
    const std::span<float> of_layer(&averages[index(layer, 0)], shape_.experts);
    for (float& average : of_layer) {
      average = std::max(average * (1 - rate), kNegligible);
    }
    for (const int expert : choices) {
      of_layer[expert] += rate;
    }
  };
  // Until there is a long run, the slow averages are plain means.
  constexpr float kPriorTokens = 8;
  const float mean_rate = 1 / (kPriorTokens + static_cast<float>(tokens_));
  move_average(recent_, kRecentRate);
  move_average(usual_, std::max(kUsualRate, mean_rate));
  move_average(lasting_, std::max(kLastingRate, mean_rate));
}

void RoutingHistory::record(int layer, std::span<const int> choices, std::span<const int> earlier) {
  const std::size_t used = shape_.used;
  if (layer == 0) {
    tokens_ += choices.size() / used;
  }
  for (std::size_t first = 0; first < choices.size(); first += used) {
    record_token(layer, choices.subspan(first, used));
    for (std::size_t rank = 0; !earlier.empty() && rank < used; ++rank) {
      count_followers(layer, earlier[first + rank], choices.subspan(first, used));
    }
  }
}

double RoutingHistory::hit_rate_at(double held) const {
  Band total;
  for (const Band& band : bands_) {
    total = {.seen = total.seen + band.seen, .used = total.used + band.used};
  }
  double room = held * total.seen;
  double hits = 0;
  for (auto band = bands_.rbegin(); band != bands_.rend() && room > 0; ++band) {
    hits += band->seen > 0 ? band->used * std::min(room / band->seen, 1.0) : 0;
    room -= band->seen;
  }
  return total.used > 0 ? hits / total.used : typical_hit_rate_at(held);
}

double typical_hit_rate_at(double held) {
  return 1 - std::pow(1 - held, 2.1);
}

float RoutingHistory::chance(int layer, int expert) const {
  const std::size_t place = index(layer, expert);
  return usual_[place] * (1 - kWeightOfRecent) + recent_[place] * kWeightOfRecent;
}

float RoutingHistory::chance_after(std::span<const int> earlier, int layer, int expert) const {
  constexpr float kPriorUses = 2;
  const float usual = usual_chance(layer, expert);
  float sum = 0;
  for (const int leader : earlier) {
    const float followed = follows_[index(layer, leader) * shape_.experts + expert];
    const float led = leads_[index(layer, leader)];
    sum += (followed + kPriorUses * usual) / (led + kPriorUses);
  }
  return earlier.empty() ? usual : sum / static_cast<float>(earlier.size());
}

void RoutingHistory::save(const std::filesystem::path& path) const {
  const FileHeader header = {.shape = shape_, .tokens = tokens_};
  std::string bytes;
  append(bytes, std::span(&header, 1));
  append(bytes, std::span(lasting_));
  append(bytes, std::span(leads_));
  append(bytes, std::span(follows_));
  append<Band>(bytes, bands_);
  const std::uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  append(bytes, std::span(&hash, 1));
  std::error_code left_for_the_write_to_report;
  std::filesystem::create_directories(path.parent_path(), left_for_the_write_to_report);
  write_file(path, bytes);
}

bool RoutingHistory::load(const std::filesystem::path& path) {
  const std::size_t hashed = sizeof(FileHeader) + usual_.size() * sizeof(float) + leads_.size() +
                             follows_.size() + sizeof bands_;
  std::uint64_t hash = 0;
  std::string contents;
  try {
    contents = read_file(path, hashed + sizeof hash);
  } catch (const Error&) {
    return false;
  }
  if (contents.size() != hashed + sizeof hash) {
    return false;
  }
  std::memcpy(&hash, &contents[hashed], sizeof hash);
  FileHeader header = {.shape = shape_};
  if (hash != XXH3_64bits(contents.data(), hashed) ||
      std::memcmp(contents.data(), &header, offsetof(FileHeader, tokens)) != 0) {
    return false;
  }
  std::string_view rest = contents;
  take(rest, std::span(&header, 1));
  take(rest, std::span(lasting_));
  take(rest, std::span(leads_));
  take(rest, std::span(follows_));
  take<Band>(rest, bands_);
  tokens_ = header.tokens;
  recent_ = usual_ = lasting_;
  return true;
}

std::string routing_file_name(const Metadata& metadata, RoutingShape shape) {
  const std::string identity = fmt::format(
      "{}\n{}\n{} {} {}", metadata.get_string("general.architecture"),
      metadata.find_string("general.name").value_or(""), shape.layers, shape.experts, shape.used);
  return fmt::format("{:016x}.routing", XXH3_64bits(identity.data(), identity.size()));
}

}  // namespace rung
