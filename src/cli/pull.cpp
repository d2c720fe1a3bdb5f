#include "cli/commands.h"

namespace rung {

void add_pull_command(CommandLine& /*command_line*/) {}

}  // namespace rung
