// The ways in which models write tool calls.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/json_schema.h"

namespace rung {

/// A turn's calls are
///
///   before_first_name NAME before_arguments ARGUMENTS
///   (before_next_name NAME before_arguments ARGUMENTS)* ending
///
/// The grammar and the parser both follow these automata, so they cannot disagree. In the first
/// three, no string is the start of another.
struct CallForm {
  std::string_view name;
  /// What a template writes for a call of kProbeTool, with blanks left out.
  std::string_view sign;

  /// Text that shows that calls have begun. It is the start of them, and `{}` is a tool's name.
  std::vector<std::string_view> triggers;
  /// Calls are the whole answer, so a trigger counts only at its start.
  bool stands_alone = false;

  Automaton before_first_name;
  Automaton before_arguments;
  Automaton before_next_name;
  Automaton ending;
  /// Unset: the arguments are a JSON object.
  std::optional<ValueTags> tags;

  /// For a template that drops earlier calls: they are written as a JSON list between these.
  std::string_view list_opener;
  std::string_view list_closer;
  /// For a template whose own instructions give way to the caller's system message.
  std::string_view instructions;
  std::string_view result_role = "tool";
};

inline constexpr std::string_view kProbeTool = "probe_tool";

std::span<const CallForm> all_call_forms();

/// The form whose sign is in `prompt`, or null.
const CallForm* find_call_form(std::string_view prompt);

/// What a model is asked to write when its template has no form that is known.
const CallForm& generic_call_form();

/// Whether every form can write this character in a tool's name.
bool is_name_character(char character);

}  // namespace rung
