#include "cli/commands.h"

namespace rung {

void add_bench_command(CommandLine& /*command_line*/) {}

}  // namespace rung
