#include "cli/commands.h"

namespace rung {

void add_rm_command(CommandLine& /*command_line*/) {}

}  // namespace rung
