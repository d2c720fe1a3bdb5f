#include "model/mixture/forecast.h"

#include <algorithm>

#include "model/mixture/routing.h"

namespace rung {
namespace {

// A wrong guess holds up a needed read by about as much as a right one gains, and evicts too.
constexpr float kLeastChance = 0.75F;
constexpr float kKeptEachTry = 0.995F;
constexpr float kDoubt = 1;  // wrong tries that every record starts with
constexpr unsigned kFirstTrials = 64;
constexpr unsigned kQuestionsPerTrial = 31;  // odd, so that trials move through the layers

}  // namespace

Forecast::Forecast(const RoutingHistory& history, const ExpertStore& store)
    : history_(history),
      store_(store),
      pending_(history.shape().layers),
      best_(history.shape().used) {}

void Forecast::grade(int layer, std::span<const int> experts) {
  for (const auto [expert, record] : pending_[layer]) {
    const bool is_right = std::binary_search(experts.begin(), experts.end(), expert);
    *record = {.right = record->right * kKeptEachTry + (is_right ? 1.0F : 0.0F),
               .tries = record->tries * kKeptEachTry + 1};
  }
  pending_[layer].clear();
}

bool Forecast::is_worth_asking(int distance) {
  Distance& known = at_distance(distance);
  ++known.questions;
  return known.questions <= kFirstTrials || known.questions % kQuestionsPerTrial == 0 ||
         std::any_of(known.records.begin(), known.records.end(), [](const Record& record) {
           return record.right >= kLeastChance * (record.tries + kDoubt);
         });
}

void Forecast::guess(int layer, int distance, std::span<const float> scores, std::span<int> choices,
                     std::vector<ExpertId>& guesses) {
  find_best_experts(scores, best_);
  const int used = history_.shape().used;
  for (int rank = 0; rank < used; ++rank) {
    const ExpertId id = {layer, best_[rank]};
    // Only guesses that would cost a read are graded: rare experts are harder to foresee.
    if (!store_.holds(id)) {
      const float lift = history_.chance_after(choices, layer, id.expert) /
                         history_.usual_chance(layer, id.expert);
      const int follow_level = (lift > 1.1F ? 1 : 0) + (lift > 1.6F ? 1 : 0);
      Record& record =
          at_distance(distance).records[rank * kRanks / used * kFollowLevels + follow_level];
      pending_[layer].push_back({id.expert, &record});
      if (record.right < kLeastChance * (record.tries + kDoubt)) {
        continue;
      }
    }
    guesses.push_back(id);  // one that is held is then kept from eviction
  }
  std::copy(best_.begin(), best_.end(), choices.begin());
}

}  // namespace rung
