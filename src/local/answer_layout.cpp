#include "local/answer_layout.h"

#include <utility>

namespace rung {
namespace {

constexpr ReasoningMarkers kMarkers[] = {
    {"<think>", "</think>"}, {"<seed:think>", "</seed:think>"}, {"[THINK]", "[/THINK]"}};

}  // namespace

std::span<const ReasoningMarkers> all_reasoning_markers() {
  return kMarkers;
}

const ReasoningMarkers* find_reasoning_markers(std::string_view template_source) {
  for (const ReasoningMarkers& markers : kMarkers) {
    if (template_source.find(markers.open) != std::string_view::npos ||
        template_source.find(markers.close) != std::string_view::npos) {
      return &markers;
    }
  }
  return nullptr;
}

Phase find_answer_start(std::string_view prompt, const ReasoningMarkers* markers) {
  if (markers == nullptr) {
    return Phase::kText;
  }
  prompt = prompt.substr(0, prompt.find_last_not_of(" \n") + 1);
  if (prompt.ends_with(markers->open)) {
    return Phase::kReasoning;
  }
  return prompt.ends_with(markers->close) ? Phase::kGap : Phase::kOpening;
}

void AnswerLayout::allow_calls_of(std::shared_ptr<const CallableTools> callable) {
  tools = std::move(callable);
  for (const std::string_view trigger : habits.call_form->triggers) {
    const std::size_t slot = trigger.find("{}");
    if (slot == std::string_view::npos) {
      triggers.emplace_back(trigger);
      continue;
    }
    for (const auto& tool : *tools) {
      triggers.emplace_back(trigger).replace(slot, 2, tool.first);
    }
  }
}

}  // namespace rung
