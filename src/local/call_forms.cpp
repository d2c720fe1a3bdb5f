#include "local/call_forms.h"

#include <algorithm>
#include <cctype>

#include "grammar/regex.h"

namespace rung {
namespace {

/// A regular expression in which `~` stands for a few optional blanks.
Automaton text(std::string_view pattern) {
  std::string expanded;
  for (const char letter : pattern) {
    expanded += letter == '~' ? R"([ \n\t]{0,12})" : std::string(1, letter);
  }
  return match_whole(expanded);
}

std::vector<CallForm> list_forms() {
  const Automaton json_arguments = text(R"(",~"arguments":)");
  const Automaton next_in_list = text(R"(~\},~\{~"name": ?")");
  return {
      {.name = "hermes",
       .sign = R"(<tool_call>{"name":"probe_tool")",
       .triggers = {"<tool_call>"},
       .before_first_name = text(R"(<tool_call>~\{~"name": ?")"),
       .before_arguments = json_arguments,
       .before_next_name = text(R"(~\}~</tool_call>~<tool_call>~\{~"name": ?")"),
       .ending = text(R"(~\}~</tool_call>\n?)")},

      // Qwen3-Coder often leaves out the first tag.
      {.name = "qwen-coder",
       .sign = "<tool_call><function=probe_tool><parameter=key>",
       .triggers = {"<tool_call>", "<function="},
       .before_first_name = text("(<tool_call>~)?<function="),
       .before_arguments = text(R"(>\n)"),
       .before_next_name = text("</function>~</tool_call>~<tool_call>~<function="),
       .ending = text(R"(</function>(~</tool_call>)?\n?)"),
       .tags = ValueTags{"<parameter=", ">\n", "\n</parameter>\n"}},

      // Its calls are bare JSON, so only a tool's name tells one from an answer in JSON.
      {.name = "llama3",
       .sign = R"(<|end_header_id|>{"name":"probe_tool","parameters")",
       .triggers = {"<|python_tag|>", R"({"name": "{}", ")",
                    R"({"type": "function", "name": "{}", ")"},
       .stands_alone = true,
       .before_first_name = text(R"((<\|python_tag\|>)?\{("type": "function", )?"name": ")"),
       .before_arguments = text(R"x(", "(parameters|arguments)":)x"),
       .before_next_name = text(R"(\};~\{("type": "function", )?"name": ")"),
       .ending = text(R"(\})")},

      {.name = "mistral-list",
       .sign = R"([TOOL_CALLS][{"name":"probe_tool")",
       .triggers = {"[TOOL_CALLS]"},
       .before_first_name = text(R"(\[TOOL_CALLS\]~\[~\{~"name": ?")"),
       .before_arguments = json_arguments,
       .before_next_name = text(R"((, "id": "\w{9}")?~\},~\{~"name": ?")"),
       .ending = text(R"((, "id": "\w{9}")?~\}~\])")},

      {.name = "mistral",
       .sign = "[TOOL_CALLS]probe_tool[",
       .triggers = {"[TOOL_CALLS]"},
       .before_first_name = text(R"(\[TOOL_CALLS\])"),
       .before_arguments = text(R"((\[CALL_ID\]\w{9})?\[ARGS\])"),
       .before_next_name = text(R"(\[TOOL_CALLS\])"),
       .ending = text("")},

      // Its template asks for the control token, and the models often write the plain tag.
      {.name = "granite",
       .sign = "<|tool_call|>followedbyaJSONlist",
       .triggers = {"<|tool_call|>", "<tool_call>"},
       .before_first_name = text(R"((<\|tool_call\|>|<tool_call>)~\[~\{~"name": ?")"),
       .before_arguments = json_arguments,
       .before_next_name = next_in_list,
       .ending = text(R"(~\}~\](~</tool_call>)?)"),
       .list_opener = "<tool_call>",
       .instructions = "You have access to the following tools. When a tool is needed to answer "
                       "the user, respond with <|tool_call|> followed by a JSON list of the tools "
                       "used.",
       .result_role = "tool_response"},

      // Close to what SmolLM2 and many other small models were tuned on.
      {.name = "generic",
       .triggers = {"<tool_call>"},
       .before_first_name = text(R"(<tool_call>~\[~\{~"name": ?")"),
       .before_arguments = json_arguments,
       .before_next_name = next_in_list,
       .ending = text(R"(~\}~\](~</tool_call>)?)"),
       .list_opener = "<tool_call>",
       .list_closer = "</tool_call>"},
  };
}

}  // namespace

std::span<const CallForm> all_call_forms() {
  // Never destroyed, since an abandoned compile may still read it while the process ends.
  static const auto& forms = *new std::vector<CallForm>(list_forms());
  return forms;
}

const CallForm* find_call_form(std::string_view prompt) {
  const auto found = std::ranges::find_if(all_call_forms(), [prompt](const CallForm& form) {
    return !form.sign.empty() && prompt.find(form.sign) != std::string_view::npos;
  });
  return found == all_call_forms().end() ? nullptr : &*found;
}

const CallForm& generic_call_form() {
  return all_call_forms().back();
}

bool is_name_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
         std::string_view("_-.:/").find(character) != std::string_view::npos;
}

}  // namespace rung
