// Any bytes are read without harm, and how they are cut into tokens changes nothing. The first byte
// chooses the form, and the second the size of the cuts.
#include <cstdint>

#include "local/answer_reader.h"
#include "local/call_parser.h"

namespace rung {
namespace {

AnswerLayout make_layout(const CallForm& form) {
  Rules rules;
  const auto tools = std::make_shared<CallableTools>();
  const std::string_view schema = R"({"additionalProperties": true, "properties": {
      "text": {"type": "string"}, "count": {"type": ["integer", "string"]}, "list": {"type": "array"}}})";
  (*tools)["f"] =
      form.tags ? add_tagged_members(rules, schema, *form.tags).value_kinds : TaggedValueKinds();
  AnswerLayout layout = {.habits = {&form, &all_reasoning_markers().front(), Phase::kOpening}};
  layout.allow_calls_of(tools);
  return layout;
}

std::string read(const AnswerLayout& layout, std::string_view text, std::size_t cut) {
  AnswerReader reader(layout);
  CallParser parser(*layout.habits.call_form, *layout.tools);
  std::string reasoning;
  std::string answer;
  const auto take = [&](const std::vector<AnswerPiece>& pieces) {
    for (const AnswerPiece& piece : pieces) {
      RUNG_CHECK(text.substr(piece.offset).starts_with(piece.bytes));
      if (piece.phase != Phase::kCalls) {
        (piece.phase == Phase::kText ? answer : reasoning) += piece.bytes;
        continue;
      }
      for (const CallPiece& call : parser.push(piece.bytes)) {
        answer += call.name + call.arguments;
      }
    }
  };
  try {
    for (std::size_t at = 0; at < text.size(); at += cut) {
      take(reader.push(text.substr(at, cut)));
    }
    take(reader.finish());
  } catch (const Error&) {
    return "malformed";
  }
  return reasoning + "|" + answer;
}

}  // namespace
}  // namespace rung

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::vector<rung::AnswerLayout> layouts = [] {
    std::vector<rung::AnswerLayout> made;
    for (const rung::CallForm& form : rung::all_call_forms()) {
      made.push_back(rung::make_layout(form));
    }
    return made;
  }();
  if (size > 2) {
    const rung::AnswerLayout& layout = layouts[data[0] % layouts.size()];
    const std::string_view text(reinterpret_cast<const char*>(data + 2), size - 2);
    RUNG_CHECK(rung::read(layout, text, 1 + data[1] % 16) == rung::read(layout, text, text.size()));
  }
  return 0;
}
