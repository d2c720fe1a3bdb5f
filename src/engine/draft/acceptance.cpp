#include "engine/draft/acceptance.h"

#include <algorithm>

namespace rung {
namespace {

/// What is leant on counts as this many tries.
constexpr double kPriorTries = 6;
constexpr double kHopefulAverage = 0.85;

/// What is left of the evidence after each pass.
constexpr double kAnswerFading = 0.98;
constexpr double kOverallFading = 0.999;

}  // namespace

double Acceptance::chance(int grade) const {
  const double first_guess =
      grade == kAnyGrade ? kHopefulAverage : (grade + 1.0) / (kDraftGrades + 1);
  const double prior = overall_ != nullptr ? overall_->chance(grade) : first_guess;
  return (tallies_[grade].hits + kPriorTries * prior) / (tallies_[grade].tries + kPriorTries);
}

void Acceptance::record(const Draft& draft, std::span<const Token> sampled) {
  const double fading = overall_ != nullptr ? kAnswerFading : kOverallFading;
  for (Tally& tally : tallies_) {
    tally = {.hits = tally.hits * fading, .tries = tally.tries * fading};
  }
  bool is_right = true;
  for (std::size_t index = 0; is_right && index < std::min(draft.size(), sampled.size()); ++index) {
    is_right = draft[index].token == sampled[index];
    for (const int grade : {draft[index].grade, kAnyGrade}) {
      tallies_[grade].hits += is_right ? 1 : 0;
      ++tallies_[grade].tries;
    }
  }
  if (overall_ != nullptr) {
    overall_->record(draft, sampled);
  }
}

}  // namespace rung
