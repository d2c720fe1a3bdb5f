#include <memory>

#include <fmt/core.h>

#include "base/units.h"
#include "cli/commands.h"
#include "hub/manage.h"

namespace rung {
namespace {

struct RemoveFlags {
  std::string model;
  bool unfinished = false;
};

}  // namespace

void add_rm_command(CommandLine& command_line) {
  const auto flags = std::make_shared<RemoveFlags>();
  Command command = command_line.add("rm", "Remove a model from the store");
  command.required_text("MODEL", flags->model, "A name that `rung list` shows");
  command.flag("--unfinished", flags->unfinished, "Remove only the model's unfinished download");
  command.on_run([flags] {
    const auto remove = flags->unfinished ? remove_unfinished_download : remove_model;
    for (const Removal& removal : remove(flags->model)) {
      fmt::print("Removed {} ({})\n", removal.description, format_bytes(removal.size_bytes));
    }
  });
}

}  // namespace rung
