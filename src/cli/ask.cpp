#include "cli/commands.h"

namespace rung {

void add_ask_command(CommandLine& /*command_line*/) {}

}  // namespace rung
