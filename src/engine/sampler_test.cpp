#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/units.h"

namespace rung {
namespace {

Json transformers_rows() {
  return parse_json(read_file("tests/fixtures/sampling/cases.json", kMiB), "the fixture",
                    ErrorKind::kBadFile);
}

SamplerOptions options_from(const Json& options) {
  return {.logit_bias = options.value("logit_bias", std::vector<std::pair<Token, float>>()),
          .repetition_penalty = options.value("repetition_penalty", 1.0F),
          .temperature = options.value("temperature", 1.0F),
          .top_k = options.value("top_k", 0),
          .top_p = options.value("top_p", 1.0F),
          .min_p = options.value("min_p", 0.0F)};
}

std::vector<float> normal_logits(std::size_t size, float spread, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(size);
  std::ranges::generate(logits, [&] { return normal(random); });
  return logits;
}

std::vector<Token> rank_by_sorting(const std::vector<float>& logits) {
  std::vector<Token> ranked(logits.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::sort(ranked, {}, [&](Token token) { return std::pair(-logits[token], token); });
  return ranked;
}

/// No impossible token, no likely token missing, and a chi-square within five deviations.
void expect_draws_to_follow(const std::vector<int>& counts, const std::vector<double>& expected) {
  const double draws = std::accumulate(counts.begin(), counts.end(), 0);
  double chi_square = 0;
  double cells = 0;
  double rare_count = 0;
  double rare_mean = 0;
  for (std::size_t token = 0; token < counts.size(); ++token) {
    const double mean = expected[token] * draws;
    EXPECT_FALSE(mean == 0 && counts[token] > 0) << "drew the filtered token " << token;
    EXPECT_FALSE(mean > 20 && counts[token] == 0) << "never drew token " << token;
    if (mean >= 10) {
      chi_square += std::pow(counts[token] - mean, 2) / mean;
      ++cells;
    } else {
      rare_count += counts[token];
      rare_mean += mean;
    }
  }
  EXPECT_LT(chi_square, cells + 5 * std::sqrt(2 * cells));
  EXPECT_NEAR(rare_count, rare_mean, 5 * std::sqrt(rare_mean) + 1);
}

TEST(Sampler, DrawsFromTheDistributionThatTransformersGives) {
  Sampler sampler;
  for (const Json& row : transformers_rows()) {
    const std::vector<float> logits = row["logits"];
    const TokenHistory history(row["prompt"].get<std::vector<Token>>());
    for (const Json& test_case : row["cases"]) {
      SCOPED_TRACE(row["shape"].dump() + " " + test_case["name"].dump());
      SamplerOptions options = options_from(test_case["options"]);
      std::vector<int> counts(logits.size());
      for (options.seed = 0; options.seed < 30000; ++options.seed) {
        ++counts.at(sampler.sample(logits, options, history));
      }
      expect_draws_to_follow(counts, test_case["probabilities"]);
    }
  }
}

TEST(Sampler, LogprobsEqualTorchs) {
  Sampler sampler;
  Logprobs logprobs;
  for (const Json& row : transformers_rows()) {
    const std::vector<float> logits = row["logits"];
    const std::vector<float> expected = row["logprobs"];
    sampler.find_logprobs(logits, 299, 20, logprobs);
    EXPECT_NEAR(logprobs.chosen, expected[299], 1e-5);
    std::vector<Token> ranked;
    for (const auto& [token, logprob] : logprobs.alternatives) {
      ranked.push_back(token);
      EXPECT_NEAR(logprob, expected[token], 1e-5);
    }
    EXPECT_EQ(ranked, row["ranked"].get<std::vector<Token>>());
  }
}

TEST(Sampler, RanksAsASortDoesAtAnySizeAndWithTies) {
  Sampler sampler;
  Logprobs logprobs;
  for (const std::size_t size : {1, 2, 127, 128, 129, 5000, 20011}) {
    std::vector<float> logits = normal_logits(size, 4, size);
    std::ranges::transform(logits, logits.begin(), [](float logit) { return std::round(logit); });
    const std::vector<Token> expected = rank_by_sorting(logits);
    EXPECT_EQ(sampler.sample(logits, {.temperature = 0}, TokenHistory()), expected[0]);
    for (const int count : {0, 1, 20, 200}) {
      sampler.find_logprobs(logits, 0, count, logprobs);
      ASSERT_EQ(logprobs.alternatives.size(), std::min<std::size_t>(count, size));
      for (std::size_t rank = 0; rank < logprobs.alternatives.size(); ++rank) {
        ASSERT_EQ(logprobs.alternatives[rank].token, expected[rank]) << size << " " << count;
      }
    }
  }
}

TEST(Sampler, TopKOfALargeVocabularyReachesExactlyItsTokens) {
  const std::vector<float> logits = normal_logits(50021, 0.1F, 1);
  const std::vector<Token> ranked = rank_by_sorting(logits);
  Sampler sampler;
  std::set<Token> drawn;
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    drawn.insert(sampler.sample(logits, {.top_k = 40, .seed = seed}, TokenHistory()));
  }
  EXPECT_EQ(drawn, std::set<Token>(ranked.begin(), ranked.begin() + 40));
}

// OpenAI's formula: logit - count * frequency_penalty - (count > 0) * presence_penalty.
TEST(Sampler, PresenceAndFrequencyPenaltiesCountOnlyTheAnswer) {
  TokenHistory history(std::vector<Token>{0, 0, 1});
  for (const Token token : {2, 1, 2, 2}) {
    history.add_generated(token);
  }
  const std::vector<float> logits = {1, 1 + 0.5 + 0.75, 1 + 0.5 + 3 * 0.75, 1};
  SamplerOptions options = {.presence_penalty = 0.5, .frequency_penalty = 0.75};
  Sampler sampler;
  std::vector<int> counts(logits.size());
  for (options.seed = 0; options.seed < 20000; ++options.seed) {
    ++counts.at(sampler.sample(logits, options, history));
  }
  expect_draws_to_follow(counts, {0.25, 0.25, 0.25, 0.25});
}

TEST(Sampler, ADrawDependsOnSeedChoiceAndPositionAlone) {
  const std::vector<float> logits(4, 0.0F);
  Sampler sampler;
  TokenHistory history;
  TokenHistory other_history(std::vector<Token>{1, 2, 3});
  std::vector<int> triples(64);
  for (int position = 0; position < 8000; ++position) {
    const Token token = sampler.sample(logits, {.seed = 7}, history, 0);
    ASSERT_EQ(Sampler().sample(logits, {.seed = 7}, other_history, 0), token);
    const Token of_next_choice = sampler.sample(logits, {.seed = 7}, history, 1);
    const Token of_next_seed = sampler.sample(logits, {.seed = 8}, history, 0);
    ++triples.at(token * 16 + of_next_choice * 4 + of_next_seed);
    history.add_generated(token);
    other_history.add_generated(0);
  }
  expect_draws_to_follow(triples, std::vector<double>(64, 1.0 / 64));
}

TEST(Sampler, ExtremeSettingsLeaveTheBestToken) {
  constexpr float kHuge = std::numeric_limits<float>::max();
  const std::vector<float> logits = {-kHuge, 2, 3, -1};
  const TokenHistory history(std::vector<Token>{0, 2});
  Sampler sampler;
  for (SamplerOptions options : std::vector<SamplerOptions>{{.temperature = 1e-40F},
                                                            {.temperature = 1e-5F},
                                                            {.top_k = 1},
                                                            {.top_p = 0},
                                                            {.min_p = 1},
                                                            {.top_p = 0.99F, .min_p = 1},
                                                            {.temperature = 100, .top_p = 1e-9F},
                                                            {.repetition_penalty = 1e-40F},
                                                            {.logit_bias = {{2, kHuge}}}}) {
    for (options.seed = 0; options.seed < 50; ++options.seed) {
      ASSERT_EQ(sampler.sample(logits, options, history), 2);
    }
  }
}

TEST(Sampler, AMaskActsAsIfTheOtherTokensWereImpossible) {
  constexpr std::size_t kSize = 301;
  Sampler sampler;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const std::vector<float> logits = normal_logits(kSize, 3, seed);
    std::vector<float> without(kSize, -1e30F);
    std::vector<std::uint32_t> mask(kSize / 32 + 1);
    mask.back() = ~0U << kSize % 32;
    for (unsigned count = 1 + random() % (seed % 2 == 0 ? 4 : 900); count > 0; --count) {
      const std::size_t token = random() % kSize;
      mask[token / 32] |= 1U << token % 32;
      without[token] = logits[token];
    }
    const SamplerOptions options = {.logit_bias = {{5, 100}},
                                    .temperature = static_cast<float>(seed % 3),
                                    .top_k = static_cast<int>(random() % 20),
                                    .top_p = seed % 5 == 0 ? 0.8F : 1,
                                    .seed = seed};
    ASSERT_EQ(sampler.sample(logits, options, TokenHistory(), 0, mask),
              sampler.sample(without, options, TokenHistory()))
        << "seed " << seed;
  }
}

TEST(Sampler, RefusesAMaskThatAllowsNothing) {
  const std::vector<std::uint32_t> only_padding = {0, ~0U << 8};
  EXPECT_THROW(Sampler().sample(normal_logits(40, 1, 1), {}, TokenHistory(), 0, only_padding),
               Error);
}

}  // namespace
}  // namespace rung
