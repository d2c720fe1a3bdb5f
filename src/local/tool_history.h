// Rewrites tools, calls and results into what a given chat template can take.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "chat/request.h"
#include "local/call_forms.h"

namespace rung {

/// In OpenAI's shape, which templates expect.
OrderedJson tool_json(const Tool& tool);

/// `name`, and `arguments` as an object.
OrderedJson call_json(const ToolCall& call);

/// Gives every call an id of nine letters and digits, as Mistral's templates demand. Puts results
/// in the order of their calls, since most templates show no ids at all.
std::vector<Message> renumber_calls(std::vector<Message> messages);

/// Turns parallel calls into turns of one call, each followed by its result. Call it after
/// `renumber_calls`.
std::vector<Message> one_call_a_turn(const std::vector<Message>& messages);

/// Moves each turn's calls to the end of its content.
void write_calls_as_text(std::vector<Message>& messages, const CallForm& form);

/// Writes everything into the messages, in the generic form. Results keep the role kTool.
std::vector<Message> with_tools_as_text(std::vector<Message> messages, std::span<const Tool> tools);

void append_paragraph(std::string& text, std::string_view paragraph);

}  // namespace rung
