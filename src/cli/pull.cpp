#include <memory>

#include <fmt/core.h>

#include "base/units.h"
#include "cli/commands.h"
#include "hub/manage.h"

namespace rung {
namespace {

struct PullFlags {
  std::string model;
  int threads = 0;
};

std::string_view describe(PulledModel::Outcome outcome) {
  switch (outcome) {
    case PulledModel::Outcome::kUpdated:
      return "Updated";
    case PulledModel::Outcome::kRepaired:
      return "Repaired";
    case PulledModel::Outcome::kUnchanged:
      return "Verified";
    case PulledModel::Outcome::kStored:
      break;
  }
  return "Stored";
}

}  // namespace

void add_pull_command(CommandLine& command_line) {
  constexpr int kMaxThreads = 1024;
  const auto flags = std::make_shared<PullFlags>();
  Command command =
      command_line.add("pull", "Store a model; if it is stored, verify, repair and update it");
  command.required_text("MODEL", flags->model, "owner/repo[:quant], or a Hugging Face folder");
  command.integer("-t,--threads", flags->threads, {1, kMaxThreads},
                  "Threads for a conversion (default: one for each usable core)");
  command.on_run([flags] {
    ThreadPool pool(flags->threads);
    const PulledModel pulled = pull_model(flags->model, pool);
    const Manifest& manifest = pulled.model.manifest;
    fmt::print("{} {} ({})\n", describe(pulled.outcome), manifest.name(),
               format_bytes(manifest.size_bytes()));
  });
}

}  // namespace rung
