#include "cli/commands.h"

namespace rung {

void add_perplexity_command(CommandLine& /*command_line*/) {}

}  // namespace rung
