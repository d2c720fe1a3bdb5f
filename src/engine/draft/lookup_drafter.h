// Guesses that the answer goes on as the same words did earlier, in the prompt or in the answer.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "engine/draft/drafter.h"

namespace rung {

class LookupDrafter : public Drafter {
 public:
  Draft propose(const DraftRequest& request) override;

 private:
  /// Hash chains of the positions that follow each run of `order` tokens, latest first.
  struct Index {
    int order = 0;
    std::vector<int> latest;   // by hash
    std::vector<int> earlier;  // by position

    std::size_t slot_before(std::span<const Token> tokens, int position) const;
    void add_new_positions(std::span<const Token> tokens);
  };

  /// Where to copy from, and how many tokens before it match the end of the text.
  struct Match {
    int source = 0;
    int length = 0;
  };

  Match find_match(std::span<const Token> tokens) const;

  std::array<Index, 2> indexes_ = {{{.order = 3}, {.order = 1}}};
  /// Just past the last stretch that was really being copied. After an edit, copying tends to go
  /// on from about here.
  int copied_up_to_ = 0;
};

}  // namespace rung
