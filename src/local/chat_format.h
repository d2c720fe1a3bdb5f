// Lays out a conversation with a model's template, without losing a message that it cannot take.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/request.h"
#include "text/chat_template.h"
#include "text/marked_text.h"

namespace rung {

/// Many templates take one system message at most, and reject or silently drop the others. This
/// tries the template once to learn which it keeps. Where it must, it then joins the opening system
/// messages into one, and turns the others into the user's text at the place where they stand.
class ChatFormat {
 public:
  /// Throws kBadFile if `source` does not parse.
  ChatFormat(std::string_view source, std::string bos_token, std::string eos_token);

  /// Ends with the opening of the assistant's turn. Throws kInvalidRequest if the template refuses.
  MarkedText render(const std::vector<Message>& messages) const;

 private:
  MarkedText render_as_given(std::vector<Message> messages) const;
  bool keeps(const std::vector<Role>& roles, bool must_be_in_order) const;
  std::vector<Message> adapt(std::span<const Message> messages) const;

  ChatTemplate template_;
  bool keeps_opening_system_;
  bool keeps_system_without_user_;
  bool keeps_later_system_;
  bool keeps_tool_results_;
};

}  // namespace rung
