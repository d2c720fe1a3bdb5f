// What a decoding pass costs by its number of tokens, learnt while the engine runs.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace rung {

inline constexpr int kMaxDecodeRows = 64;

/// log(seconds) = level + shape[rows] + log(first guess), and a Kalman filter follows both terms.
/// The level moves quickly, with the machine's load and the depth of the context. The shape has
/// the steps of the kernels' tiles. Sizes that have not run take theirs from their neighbours, and
/// slowly drift back to the first guess, so one that was slow by chance is tried again.
class PassCosts {
 public:
  /// `slope` is the first guess at what each further token adds, as a share of the first. A low
  /// one makes the engine try sizes that it has not measured.
  explicit PassCosts(double slope);

  /// From 1 to kMaxDecodeRows. Until a pass is recorded, only the ratios mean anything.
  double seconds(int rows) const { return seconds_[rows]; }

  /// Whether a pass of this size has run lately.
  bool knows(int rows) const;

  void record(int rows, double seconds);

  /// Says that the next pass may be at quite another level, as after a new prompt.
  void interrupt();

 private:
  /// The level is at index 0, and each shape at its number of rows.
  using Vector = std::array<double, kMaxDecodeRows + 1>;

  void let_time_pass();
  void fill_seconds();

  double slope_;
  Vector mean_ = {};
  std::vector<Vector> first_covariance_;
  std::vector<Vector> covariance_;
  Vector seconds_ = {};
  std::int64_t passes_ = 0;
  std::array<std::int64_t, kMaxDecodeRows + 1> last_pass_ = {};  // zero: never
};

}  // namespace rung
