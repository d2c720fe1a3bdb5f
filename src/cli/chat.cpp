#include "cli/commands.h"

namespace rung {

void add_chat_command(CommandLine& /*command_line*/) {}

}  // namespace rung
