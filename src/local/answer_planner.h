// Works out, from a request's format, tools and reasoning, how its answer is read and constrained.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "chat/request.h"
#include "engine/constraint.h"
#include "local/answer_grammar.h"
#include "local/answer_layout.h"
#include "text/tokenizer.h"

namespace rung {

struct AnswerPlan {
  std::shared_ptr<const AnswerLayout> layout;
  /// Empty if the answer is free.
  ConstraintFactory make_constraint;
  std::vector<std::string> stops;
  /// The request's own list, and what the plan adds to it.
  std::vector<std::string> ignored;
};

/// Throws kInvalidRequest unless the tools and the choice among them make sense.
void check_tools(const Request& request);

/// Safe to use from several threads at once.
class AnswerPlanner {
 public:
  /// `tokenizer` must outlive the planner and its constraints.
  AnswerPlanner(const Tokenizer& tokenizer, int vocabulary_size)
      : tokenizer_(tokenizer), vocabulary_size_(vocabulary_size) {}

  /// Compiles the grammar, if there is one, and throws if that fails.
  AnswerPlan plan(const Request& request, const AnswerHabits& habits) const;

 private:
  /// Made on first use, since it sorts and copies the vocabulary.
  AnswerGrammars& grammars() const;

  const Tokenizer& tokenizer_;
  int vocabulary_size_;
  mutable std::once_flag has_grammars_;
  mutable std::optional<AnswerGrammars> grammars_;
};

}  // namespace rung
