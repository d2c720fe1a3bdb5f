#include "model/mixture/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rung {
namespace {

void weigh_choices(const MixtureSpec& spec, std::span<const float> scores,
                   std::span<const int> choices, std::span<double> weights) {
  const double largest = scores[choices.front()];
  const bool is_sigmoid = spec.gating == RouterGating::kSigmoid;
  const auto strength = [&](double score) {
    return is_sigmoid ? 1 / (1 + std::exp(-score)) : std::exp(score - largest);
  };
  std::transform(choices.begin(), choices.end(), weights.begin(),
                 [&](int expert) { return strength(scores[expert]); });

  double total = 1;
  if (spec.normalises_weights) {
    constexpr double kSmallestTotal = 0x1p-14;  // as in llama.cpp, for sigmoids that all vanish
    total = std::max(std::accumulate(weights.begin(), weights.end(), 0.0), kSmallestTotal);
  } else if (!is_sigmoid) {
    total = std::accumulate(scores.begin(), scores.end(), 0.0,
                            [&](double sum, float score) { return sum + strength(score); });
  }
  for (double& weight : weights) {
    weight /= total;
  }
}

}  // namespace

void find_best_experts(std::span<const float> scores, std::span<int> best) {
  std::size_t count = 0;
  for (int expert = 0; expert < std::ssize(scores); ++expert) {
    if (count == best.size() && !(scores[expert] > scores[best.back()])) {
      continue;
    }
    count = std::min(count + 1, best.size());
    std::size_t place = count - 1;
    for (; place > 0 && scores[expert] > scores[best[place - 1]]; --place) {
      best[place] = best[place - 1];
    }
    best[place] = expert;
  }
}

void Routing::choose(const MixtureSpec& spec, std::span<const float> scores, float scale) {
  const std::size_t tokens = scores.size() / spec.experts;
  const auto scores_of = [&](std::size_t token) {
    return scores.subspan(token * spec.experts, spec.experts);
  };
  const auto choices_of = [&](std::size_t token) {
    return std::span(choices).subspan(token * spec.used, spec.used);
  };
  choices.resize(tokens * spec.used);
  for (std::size_t token = 0; token < tokens; ++token) {
    find_best_experts(scores_of(token), choices_of(token));
  }

  first_share.assign(spec.experts + 1, 0);
  for (const int expert : choices) {
    ++first_share[expert + 1];
  }
  std::partial_sum(first_share.begin(), first_share.end(), first_share.begin());
  experts.clear();
  for (int expert = 0; expert < spec.experts; ++expert) {
    if (share_count(expert) > 0) {
      experts.push_back(expert);
    }
  }

  share_tokens.resize(choices.size());
  share_weights.resize(choices.size());
  std::vector<int> next_share = first_share;
  std::vector<double> weights(spec.used);
  for (std::size_t token = 0; token < tokens; ++token) {
    weigh_choices(spec, scores_of(token), choices_of(token), weights);
    for (int rank = 0; rank < spec.used; ++rank) {
      const int share = next_share[choices_of(token)[rank]]++;
      share_tokens[share] = static_cast<int>(token);
      share_weights[share] = static_cast<float>(weights[rank] * scale);
    }
  }
}

}  // namespace rung
