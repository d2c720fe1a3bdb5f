#include "cli/commands.h"

namespace rung {

void add_list_command(CommandLine& /*command_line*/) {}

}  // namespace rung
