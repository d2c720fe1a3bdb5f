// Reads the conversation of an OpenAI chat request, and the tools and reasoning that go with it.
#pragma once

#include <vector>

#include "api/fields.h"
#include "chat/request.h"

namespace rung {

std::vector<Message> read_messages(const Field& field, IgnoredFields& ignored);

/// These take the members of the request itself.
std::vector<Tool> read_tools(Fields& fields, IgnoredFields& ignored);
ToolChoice read_tool_choice(Fields& fields, IgnoredFields& ignored);
Reasoning read_reasoning(Fields& fields, IgnoredFields& ignored);

}  // namespace rung
