// `rung bench`: raw speed, beside this machine's limits.
#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "hub/resolve.h"
#include "measure/report.h"
#include "measure/stopwatch.h"

namespace rung {
namespace {

struct BenchFlags {
  ModelFlags model;
  BenchmarkPlan plan;
  bool skip_limits = false;
  bool profile = false;
  bool json = false;
};

int longest_sequence(const BenchmarkPlan& plan) {
  return plan.depth + std::max(plan.prompt_tokens, plan.generated_tokens);
}

void measure_model(const BenchFlags& flags, ThreadPool& pool, MemoryBudget& budget,
                   BenchmarkReport& report) {
  const ResolvedModel resolved = resolve_model(flags.model.model_or_default(), pool);
  report.model = resolved.name;
  const Stopwatch stopwatch;
  std::optional<GgufFile> file(resolved.path);
  Model model(*file, flags.model.model_options(), pool, budget);
  report.load_seconds = stopwatch.seconds();
  report.file_bytes = file->file_bytes();
  file.reset();

  warn_if_past_training(longest_sequence(flags.plan), model.spec());
  budget.require(model.sequence_bytes(longest_sequence(flags.plan)), "the KV cache");
  report.result = run_benchmark(model, flags.plan);
  report.peak_rss_bytes = peak_resident_bytes();
}

void run_bench(const BenchFlags& flags) {
  if (flags.model.context > 0 && longest_sequence(flags.plan) > flags.model.context) {
    fail(ErrorKind::kUsage, "this run reaches {} tokens, but --ctx is {}",
         longest_sequence(flags.plan), flags.model.context);
  }
  const Kernels& kernels = chosen_kernels();
  ThreadPool pool(flags.model.threads);
  MemoryBudget budget(flags.model.memory_bytes);
  BenchmarkReport report = {
      .isa = kernels.name, .kv = flags.model.kv, .threads = pool.size(), .plan = flags.plan};
  measure_model(flags, pool, budget, report);
  // The model is gone by now, so this adds nothing to the peak memory.
  if (!flags.skip_limits) {
    report.limits = measure_limits(kernels, pool, budget, report.file_bytes);
  }
  fmt::print("{}", flags.json ? format_as_json(report, flags.profile)
                              : format_as_text(report, flags.profile));
}

}  // namespace

void add_bench_command(CommandLine& command_line) {
  constexpr int kMostTokens = 1 << 24;
  const auto flags = std::make_shared<BenchFlags>();
  BenchmarkPlan& plan = flags->plan;
  Command command =
      command_line.add("bench", "Measure prefill and decode speed, beside this machine's limits");
  add_model_flags(command, flags->model);
  command.integer("-p,--prompt-tokens", plan.prompt_tokens, {0, kMostTokens},
                  "Tokens to prefill (default: 512)");
  command.integer("-n,--decode-tokens", plan.generated_tokens, {0, kMostTokens},
                  "Tokens to decode (default: 128)");
  command.integer("-d,--depth", plan.depth, {0, kMostTokens},
                  "Tokens already in the context (default: 0)");
  command.integer("-r,--repetitions", plan.repetitions, {1, 100},
                  "Report the median of this many runs (default: 3)");
  command.flag("--profile", flags->profile, "Show the time of each operation");
  command.flag("--no-limits", flags->skip_limits, "Do not measure the machine's limits");
  command.flag("--json", flags->json, "Print the result as JSON");
  command.on_run([flags] { run_bench(*flags); });
}

}  // namespace rung
