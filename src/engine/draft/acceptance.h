// How often a drafter has lately been right.
#pragma once

#include <array>
#include <span>

#include "engine/draft/drafter.h"

namespace rung {

/// One answer's record leans on the record of all answers, and that on a hopeful first guess. Old
/// evidence fades, so a drafter that was dropped is tried again.
class Acceptance {
 public:
  /// `overall`, if given, must outlive this.
  explicit Acceptance(Acceptance* overall = nullptr) : overall_(overall) {}

  /// That a token is right if those before it are.
  double chance(int grade) const;
  double average_chance() const { return chance(kAnyGrade); }

  /// Call it after each pass, with the tokens that were really sampled. They judge the start of a
  /// draft even if the model never saw it.
  void record(const Draft& draft, std::span<const Token> sampled);

 private:
  static constexpr int kAnyGrade = kDraftGrades;

  struct Tally {
    double hits = 0;
    double tries = 0;
  };

  Acceptance* overall_;
  std::array<Tally, kDraftGrades + 1> tallies_;
};

}  // namespace rung
