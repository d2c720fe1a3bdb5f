#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "engine/draft/draft_model.h"
#include "engine/draft/lookup_drafter.h"
#include "engine/draft/speculator.h"
#include "engine/testing/rig.h"

namespace rung {
namespace {

std::vector<Token> look_up(LookupDrafter& drafter, const std::vector<Token>& tokens, int count) {
  std::vector<Token> guesses;
  for (const DraftToken& guess :
       drafter.propose({.tokens = tokens, .history = TokenHistory(), .max_tokens = count})) {
    guesses.push_back(guess.token);
  }
  return guesses;
}

std::vector<Token> look_up(const std::vector<Token>& tokens, int count) {
  LookupDrafter drafter;
  return look_up(drafter, tokens, count);
}

TEST(LookupDrafter, CopiesWhatFollowedTheLongestMatch) {
  EXPECT_EQ(look_up({1, 2, 3, 4, 5, 9, 3, 6, 7, 2, 3}, 2), (std::vector<Token>{4, 5}));
  EXPECT_EQ(look_up({1, 2, 1}, 5), (std::vector<Token>{2, 1, 2, 1, 2}));
  EXPECT_TRUE(look_up({1, 2, 3}, 4).empty());
  EXPECT_TRUE(look_up({1}, 4).empty());
}

TEST(LookupDrafter, GoesOnFromTheSamePlaceAfterAnEdit) {
  LookupDrafter drafter;
  std::vector<Token> tokens = {10, 11, 12, 13, 14, 5, 15, 16, 5, 17, 18, 10, 11, 12, 13};
  EXPECT_EQ(look_up(drafter, tokens, 1), std::vector<Token>{14});
  tokens.insert(tokens.end(), {99, 5});
  EXPECT_EQ(look_up(drafter, tokens, 2), (std::vector<Token>{15, 16}));
}

TEST(LookupDrafter, FindsAMatchAtTheStartOfALongText) {
  std::vector<Token> tokens = random_job(1, 200'000, 1).prompt;
  const std::vector<Token> start(tokens.begin(), tokens.begin() + 9);
  tokens.insert(tokens.end(), start.begin(), start.begin() + 6);
  EXPECT_EQ(look_up(tokens, 3), std::vector(start.begin() + 6, start.end()));
}

/// In a simulated answer of zeros, each of its tokens is right with a fixed chance.
struct CoinDrafter : Drafter {
  CoinDrafter(double right, double seconds, double& total)
      : chance(right), seconds_per_token(seconds), total_seconds(total) {}

  DraftCost estimate_cost(const DraftRequest& /*request*/) override {
    return {.seconds_per_token = seconds_per_token};
  }

  Draft propose(const DraftRequest& request) override {
    Draft draft;
    do {
      draft.push_back({.token = std::bernoulli_distribution(chance)(random) ? 0 : 1, .grade = 4});
      total_seconds += seconds_per_token;
    } while (std::cmp_less(draft.size(), request.max_tokens) &&
             (seconds_per_token == 0 || request.is_worth_extending(draft)));
    return draft;
  }

  double chance;
  double seconds_per_token;
  double& total_seconds;
  std::mt19937 random = std::mt19937(1);
};

using CostCurve = double (*)(int rows);

double tiles_of_four(int rows) {
  return rows <= 4 ? 1 + 0.04 * (rows - 1) : 1.05 * std::ceil(rows / 4.0);
}

double nearly_linear(int rows) {
  return 0.1 + 0.9 * rows;
}

/// Tokens in the time of one plain pass, on a noisy machine whose speed also changes.
double simulated_speedup(CostCurve cost, double chance, double drafting_cost) {
  double seconds = 0;
  Speculator speculator(
      [&](const Job&) { return std::make_unique<CoinDrafter>(chance, drafting_cost, seconds); }, 2,
      0.08, kMaxDecodeRows);
  const std::unique_ptr<Speculation> speculation = speculator.begin({}, nullptr);
  const std::vector<Token> text = {0};  // which gives look-up nothing
  std::mt19937 random(2);
  std::lognormal_distribution<double> noise(0, 0.08);
  double tokens = 0;
  for (int pass = 0; pass < 2000; ++pass) {
    speculator.propose(
        *speculation,
        {.tokens = text, .history = TokenHistory(), .max_tokens = speculator.longest_draft(1)}, 1);
    speculator.select(std::vector{speculation.get()});
    const std::vector<Token>& draft = speculation->draft;
    const int rows = 1 + static_cast<int>(draft.size());
    const double load = (pass / 300 % 2 == 0 ? 1 : 1.3) * (random() % 50 == 0 ? 4 : 1);
    speculator.costs().record(rows, cost(rows) * load * noise(random));
    seconds += cost(rows);
    const std::vector<Token> sampled(1 + (std::ranges::find(draft, 1) - draft.begin()), 0);
    speculation->learn(sampled);
    tokens += static_cast<double>(sampled.size());
  }
  return tokens / seconds;
}

/// The best fixed length, by the formula of Leviathan, Kalman and Matias (2023).
double best_speedup(CostCurve cost, double chance, double drafting_cost) {
  double best = 0;
  for (int length = 0; length <= kMaxDraftTokens; ++length) {
    const double tokens = (1 - std::pow(chance, length + 1)) / (1 - chance);
    best = std::max(best, tokens / (cost(length + 1) + length * drafting_cost));
  }
  return best;
}

TEST(Speculator, ComesNearTheBestDraftLengthAndLosesLittleWhereThatIsZero) {
  for (const CostCurve cost : {tiles_of_four, nearly_linear}) {
    for (const double chance : {0.02, 0.3, 0.6, 0.95}) {
      for (const double drafting_cost : {0.0, 0.15, 0.5}) {
        const double best = best_speedup(cost, chance, drafting_cost);
        EXPECT_GT(simulated_speedup(cost, chance, drafting_cost), std::max(0.9 * best, 0.97))
            << "two rows cost " << cost(2) << ", chance " << chance << ", drafting "
            << drafting_cost << ", best " << best;
      }
    }
  }
}

int steps_to_finish(Rig& rig) {
  int steps = 0;
  for (; !rig.scheduler->is_idle(); ++steps) {
    rig.scheduler->step();
  }
  return steps;
}

TEST(Speculation, LookupSpeedsUpAnAnswerThatRepeatsAndCountsWhatItDid) {
  Job job = random_job(1, 20, 100);
  job.sampling.logit_bias = {{42, 100}};
  Rig rig;
  rig.restart({});
  const Record record = rig.add(job);
  const int steps = steps_to_finish(rig);
  EXPECT_EQ(record->choices, answer_alone(job));
  EXPECT_LT(steps, 30);
  EXPECT_EQ(record->savings.accepted_tokens, 100 - steps);
  EXPECT_EQ(record->savings.drafted_tokens, 100 - steps);
  EXPECT_EQ(Rig().run(job)->savings.drafted_tokens, 0);
}

TEST(Speculation, AnAnswerThatStopsInsideADraftGetsNoMoreTokens) {
  Job job = random_job(1, 20, 100);
  job.sampling.logit_bias = {{42, 100}};
  for (std::size_t length = 20; length < 26; ++length) {
    Rig rig;
    rig.restart({});
    const Record record = rig.add(job);
    record->after_token = [&] { return record->choices[0].size() < length; };
    rig.finish();
    EXPECT_EQ(record->choices[0].size(), length);
    const Job second = next_turn(job, *record, {7});
    EXPECT_EQ(rig.run(second)->choices, answer_alone(second));
  }
}

TEST(Speculation, ForcedTokensAreDrafted) {
  Job job = random_job(1, 5, 65);
  job.make_constraint = [] { return std::make_unique<PatternConstraint>(); };
  Rig rig;
  rig.restart({});
  const Record record = rig.run(job);
  EXPECT_EQ(record->choices, answer_alone(job));
  EXPECT_GE(record->savings.accepted_tokens, 3 * 8);
}

struct DraftedRig {
  explicit DraftedRig(const std::filesystem::path& drafter_path)
      : small(drafter_path), drafter(small.model, true, small.budget, [] { return 0.0; }) {
    rig.restart({.make_drafter = drafter.factory()});
  }
  ~DraftedRig() { rig.scheduler.reset(); }

  Rig rig;
  Rig small;
  DraftModel drafter;
};

TEST(Speculation, AModelThatDraftsForItselfIsRightEvenWhenSampling) {
  DraftedRig drafted(kLlama / "model.gguf");
  Job job = random_job(1, 200, 100, 2);
  job.sampling = {.presence_penalty = 1, .temperature = 1.5F, .top_p = 0.9F, .seed = 5};
  const Record record = drafted.rig.run(job);
  EXPECT_EQ(record->choices, answer_alone(job));
  EXPECT_GT(record->savings.accepted_tokens, 150);
}

TEST(Speculation, ABadOrBrokenDraftModelChangesNothing) {
  const TemporaryFolder folder;
  write_poisoned_model(5, folder.path / "model.gguf");
  // Its vocabulary is padded, so it has tokens that the other lacks.
  const std::filesystem::path padded = "tests/fixtures/families/qwen2/model.gguf";
  for (const std::filesystem::path& path : {padded, folder.path / "model.gguf"}) {
    DraftedRig drafted(path);
    Job job = random_job(1, 30, 60);
    job.prompt[10] = 5;
    EXPECT_EQ(drafted.rig.run(job)->choices, answer_alone(job));
  }
}

TEST(Speculation, AGuessThatBreaksTheModelDoesNotFailTheJob) {
  struct Poisoner : Drafter {
    Draft propose(const DraftRequest& /*request*/) override { return {{5, 7}, {1'000'000, 7}}; }
  };
  const TemporaryFolder folder;
  write_poisoned_model(5, folder.path / "model.gguf");
  Rig rig(folder.path / "model.gguf");
  rig.restart({.make_drafter = [](const Job&) { return std::make_unique<Poisoner>(); }});
  Job job = random_job(1, 20, 80);
  job.sampling.logit_bias = {{5, -100}};
  EXPECT_EQ(rig.run(job)->choices, answer_alone(job, kMistral / "model.gguf"));
}

std::string objection(std::vector<std::string> tokens, std::vector<std::int32_t> types) {
  Metadata model("large.gguf");
  model.set("tokenizer.ggml.tokens", std::vector<std::string>{"a", "b", "c"});
  Metadata drafter("small.gguf");
  drafter.set("tokenizer.ggml.tokens", std::move(tokens));
  drafter.set("tokenizer.ggml.token_type", std::move(types));
  try {
    require_same_tokenizer(model, drafter);
    return "";
  } catch (const Error& error) {
    const std::string message = error.what();
    const std::size_t start = message.find(": ") + 2;
    return message.substr(start, message.find(". Use") - start);
  }
}

TEST(DraftModel, RefusesAnotherTokenizerByItsFirstDifferentToken) {
  EXPECT_EQ(objection({"a", "b", "c"}, {1, 1, 1}), "");
  EXPECT_EQ(objection({"a", "b", "c", "[PAD3]"}, {1, 1, 1, 5}), "");
  EXPECT_EQ(objection({"a", "x", "y"}, {1, 1, 1}),
            R"(token 1 is "x" in the drafter and "b" in the model)");
  EXPECT_EQ(objection({"a", "b"}, {1, 1}),
            R"(token 2 is absent in the drafter and "c" in the model)");
  EXPECT_EQ(objection({"a", "b", "c", "d"}, {1, 1, 1, 3}),
            R"(token 3 is "d" in the drafter and absent in the model)");
}

}  // namespace
}  // namespace rung
