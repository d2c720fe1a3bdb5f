#include "cli/commands.h"

namespace rung {

void add_tokenize_command(CommandLine& /*command_line*/) {}

}  // namespace rung
