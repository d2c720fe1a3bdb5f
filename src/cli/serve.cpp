#include "cli/commands.h"

namespace rung {

void add_serve_command(CommandLine& /*command_line*/) {}

}  // namespace rung
