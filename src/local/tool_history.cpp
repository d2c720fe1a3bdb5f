#include "local/tool_history.h"

#include <algorithm>
#include <map>
#include <utility>

#include <nlohmann/json.hpp>

namespace rung {
namespace {

using enum Role;

constexpr std::string_view kGenericInstructions =
    "You have access to the following tools:\n"
    "<tools>{}</tools>\n"
    "\n"
    "To call one or more of them, reply in exactly this format, with no other text:\n"
    "<tool_call>[\n"
    "{{\"name\": \"tool_name\", \"arguments\": {{\"parameter\": \"value\"}}}}\n"
    "]</tool_call>\n"
    "If no tool is needed, answer in plain words.";

/// Without it, a small model answers a result by making the same call again.
constexpr std::string_view kAfterResults = "Answer my question with this result.";

/// With a space after each comma and colon, as Python writes it and so as models have seen it.
std::string spaced_json(const OrderedJson& value) {
  if (!value.is_structured()) {
    return dump_json(value);
  }
  std::string text;
  for (const auto& entry : value.items()) {
    text += text.empty() ? "" : ", ";
    text += value.is_object() ? dump_json(OrderedJson(entry.key())) + ": " : "";
    text += spaced_json(entry.value());
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

/// A call that was cut short comes back in every later request of its conversation. Refusing it
/// would end that conversation for good, so it is shown as the text that it is.
OrderedJson parse_arguments(const std::string& text) {
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
    return OrderedJson::object();
  }
  OrderedJson arguments;
  try {
    arguments = parse_ordered_json(text, "the arguments", ErrorKind::kInvalidRequest);
  } catch (const Error&) {
    arguments = nullptr;
  }
  return arguments.is_object() ? arguments : OrderedJson{{"malformed_arguments", text}};
}

}  // namespace

OrderedJson tool_json(const Tool& tool) {
  OrderedJson json;
  json["type"] = "function";
  OrderedJson& function = json["function"];
  function["name"] = tool.name;
  function["description"] = tool.description;
  function["parameters"] =
      parse_ordered_json(tool.parameters, "a tool's schema", ErrorKind::kInvalidRequest);
  return json;
}

OrderedJson call_json(const ToolCall& call) {
  OrderedJson json;
  json["name"] = call.name;
  json["arguments"] = parse_arguments(call.arguments);
  return json;
}

std::vector<Message> renumber_calls(std::vector<Message> messages) {
  int count = 0;
  const auto next_id = [&count] { return fmt::format("call{:05}", ++count % 100'000); };
  // Old id to new. Calls with the same id, or with none, are answered in their order.
  std::multimap<std::string, std::string> unanswered;
  for (Message& message : messages) {
    if (!message.tool_calls.empty()) {
      unanswered.clear();
    }
    for (ToolCall& call : message.tool_calls) {
      const auto entry = unanswered.emplace(call.id, next_id());
      call.id = entry->second;
    }
    if (message.role == kTool) {
      const auto call = unanswered.lower_bound(message.tool_call_id);
      const bool is_known = call != unanswered.end() && call->first == message.tool_call_id;
      message.tool_call_id = is_known ? unanswered.extract(call).mapped() : next_id();
    }
  }
  const auto is_result = [](const Message& message) { return message.role == kTool; };
  for (auto first = messages.begin(); first != messages.end();) {
    first = std::find_if(first, messages.end(), is_result);
    const auto last = std::find_if_not(first, messages.end(), is_result);
    std::ranges::sort(first, last, {}, &Message::tool_call_id);
    first = last;
  }
  return messages;
}

std::vector<Message> one_call_a_turn(const std::vector<Message>& messages) {
  std::vector<Message> split;
  for (auto next = messages.begin(); next != messages.end();) {
    const Message& message = *next++;
    split.push_back(message);
    for (const ToolCall& call : message.tool_calls) {
      if (&call != &message.tool_calls.front()) {
        split.push_back({.role = kAssistant});
      }
      split.back().tool_calls = {call};
      if (next != messages.end() && next->tool_call_id == call.id) {
        split.push_back(*next++);
      }
    }
  }
  return split;
}

void write_calls_as_text(std::vector<Message>& messages, const CallForm& form) {
  for (Message& message : messages) {
    OrderedJson list;
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      list.push_back(call_json(call));
    }
    if (!list.empty()) {
      append_paragraph(message.content, fmt::format("{}{}{}", form.list_opener, spaced_json(list),
                                                    form.list_closer));
    }
  }
}

std::vector<Message> with_tools_as_text(std::vector<Message> messages,
                                        std::span<const Tool> tools) {
  write_calls_as_text(messages, generic_call_form());
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    if (message->role == kTool) {
      message->content = fmt::format("<tool_response>\n{}\n</tool_response>", message->content);
      if (message + 1 == messages.end() || message[1].role == kAssistant) {
        append_paragraph(message->content, kAfterResults);
      }
    }
  }
  if (tools.empty()) {
    return messages;
  }
  OrderedJson list;
  for (const Tool& tool : tools) {
    list.push_back(tool_json(tool));
  }
  if (messages.front().role != kSystem) {
    messages.insert(messages.begin(), {.role = kSystem});
  }
  append_paragraph(messages.front().content, fmt::format(kGenericInstructions, spaced_json(list)));
  return messages;
}

void append_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) {
    text += "\n\n";
  }
  text += paragraph;
}

}  // namespace rung
