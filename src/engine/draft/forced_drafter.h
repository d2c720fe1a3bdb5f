// Drafts the text that a constraint leaves no choice about, such as the keys of a schema.
#pragma once

#include <algorithm>

#include "engine/constraint.h"
#include "engine/draft/drafter.h"

namespace rung {

class ForcedDrafter : public Drafter {
 public:
  /// `constraint` must outlive the drafter.
  explicit ForcedDrafter(Constraint& constraint) : constraint_(constraint) {}

  Draft propose(const DraftRequest& request) override {
    Draft draft;
    for (const Token token : constraint_.forced_tokens()) {
      draft.push_back({.token = token, .grade = kDraftGrades - 1});
    }
    if (!draft.empty()) {
      // The model often prefers a token that runs on into the free text.
      draft.back().grade = kDraftGrades / 2;
    }
    draft.resize(std::min<std::size_t>(draft.size(), request.max_tokens));
    return draft;
  }

 private:
  Constraint& constraint_;
};

}  // namespace rung
