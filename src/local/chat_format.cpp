#include "local/chat_format.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace rung {
namespace {

using enum Role;

const char* name_of(Role role) {
  switch (role) {
    case kSystem:
      return "system";
    case kAssistant:
      return "assistant";
    case kTool:
      return "tool";
    case kUser:
      break;
  }
  return "user";
}

void append_paragraph(Message& message, const std::string& text) {
  if (!message.content.empty() && !text.empty()) {
    message.content += "\n\n";
  }
  message.content += text;
}

}  // namespace

ChatFormat::ChatFormat(std::string_view source, std::string bos_token, std::string eos_token)
    : template_(source, std::move(bos_token), std::move(eos_token)),
      keeps_opening_system_(keeps({kSystem, kUser}, false)),
      keeps_system_without_user_(keeps({kSystem}, false)),
      keeps_later_system_(
          keeps({kSystem, kSystem, kUser, kAssistant, kSystem, kUser, kSystem}, true)),
      keeps_tool_results_(keeps({kUser, kAssistant, kTool}, true)) {}

bool ChatFormat::keeps(const std::vector<Role>& roles, bool must_be_in_order) const {
  std::vector<Message> probe;
  probe.reserve(roles.size());
  for (const Role role : roles) {
    probe.push_back({.role = role, .content = fmt::format("probe{}probe", probe.size())});
  }
  std::string text;
  try {
    text = render_as_given(probe).text;
  } catch (const Error&) {
    return false;
  }
  std::size_t previous = 0;
  for (const Message& message : probe) {
    previous = text.find(message.content, must_be_in_order ? previous : 0);
    if (previous == std::string::npos) {
      return false;
    }
  }
  return true;
}

std::vector<Message> ChatFormat::adapt(std::span<const Message> messages) const {
  std::vector<Message> adapted;
  if (!keeps_later_system_ && keeps_opening_system_) {
    Message opening = {.role = kSystem};
    std::size_t count = 0;
    for (; count < messages.size() && messages[count].role == kSystem; ++count) {
      append_paragraph(opening, messages[count].content);
    }
    // Some templates write the system message only as part of the user's first turn.
    const bool precedes_user = count < messages.size() && messages[count].role == kUser;
    if (count > 0 && (precedes_user || keeps_system_without_user_)) {
      adapted.push_back(std::move(opening));
      messages = messages.subspan(count);
    }
  }

  // A recast message joins the user's turns on either side, since roles may have to alternate.
  bool follows_recast = false;
  for (const Message& message : messages) {
    const bool is_recast = (message.role == kSystem && !keeps_later_system_) ||
                           (message.role == kTool && !keeps_tool_results_);
    const Role role = is_recast ? kUser : message.role;
    const bool follows_user = !adapted.empty() && adapted.back().role == kUser;
    if (role == kUser && follows_user && (is_recast || follows_recast)) {
      append_paragraph(adapted.back(), message.content);
    } else {
      adapted.push_back({.role = role, .content = message.content});
    }
    follows_recast = is_recast;
  }
  return adapted;
}

MarkedText ChatFormat::render_as_given(std::vector<Message> messages) const {
  OrderedJson list = OrderedJson::array();
  for (Message& message : messages) {
    OrderedJson& entry = list.emplace_back(OrderedJson::object());
    entry["role"] = name_of(message.role);
    entry["content"] = std::move(message.content);
  }
  OrderedJson variables;
  variables["add_generation_prompt"] = true;
  variables["messages"] = std::move(list);
  return template_.render(variables);
}

MarkedText ChatFormat::render(const std::vector<Message>& messages) const {
  return render_as_given(adapt(messages));
}

}  // namespace rung
