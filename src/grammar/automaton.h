// A set of strings, as a deterministic automaton over characters. Unlike grammars, two of these
// can be intersected, which is how several keywords come to bind one string or number.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "grammar/character_set.h"

namespace rung {

/// A regular expression that cannot be read, or an automaton that would be too large.
class AutomatonError : public Error {
 public:
  explicit AutomatonError(const std::string& message)
      : Error(ErrorKind::kInvalidRequest, message) {}
};

/// Starts in state 0. Every state can reach an accepting one, so the empty set has no states.
class Automaton {
 public:
  static constexpr int kDead = -1;
  static constexpr std::size_t kMaxStates = 10'000;

  struct Edge {
    char32_t first = 0;
    char32_t last = 0;
    int target = 0;

    auto operator<=>(const Edge&) const = default;
  };

  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  // in order, and not overlapping

    auto operator<=>(const State&) const = default;
  };

  Automaton() = default;
  /// Drops the states that lead nowhere, and merges those that are plainly alike.
  explicit Automaton(std::vector<State> states);

  static Automaton of_words(const std::vector<std::string>& words);
  /// Every string with that many characters.
  static Automaton of_length(std::size_t least, std::optional<std::size_t> most = {});

  /// Throws AutomatonError if there are more than kMaxStates.
  static void check_size(std::size_t states);

  Automaton operator&(const Automaton& other) const;
  Automaton operator~() const;

  const std::vector<State>& states() const { return states_; }
  bool is_empty() const { return states_.empty(); }

  int step(int state, char32_t character) const;
  /// The state that `text` leads to from the start.
  int walk(std::string_view text) const;
  bool accepts(std::string_view text) const;

  /// The length of the longest string, or nothing if there is no longest.
  std::optional<std::size_t> longest() const { return deepest_state(true); }
  /// The same, of the strings that are only the start of an accepted one.
  std::optional<std::size_t> longest_unfinished() const { return deepest_state(false); }

 private:
  std::optional<std::size_t> deepest_state(bool accepts) const;

  std::vector<State> states_;
};

}  // namespace rung
