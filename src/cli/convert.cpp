#include "cli/commands.h"

namespace rung {

void add_convert_command(CommandLine& /*command_line*/) {}

}  // namespace rung
