#include "cli/model_flags.h"

#include <fmt/core.h>

namespace rung {

void add_model_flags(Command& command, ModelFlags& flags) {
  constexpr int kMaxThreads = 1024;
  constexpr int kMaxContext = 1 << 24;
  command.text(
      "-m,--model", flags.model,
      fmt::format("A .gguf file, a Hugging Face folder or owner/repo[:quant] (default: {})",
                  kDefaultModel));
  command.integer("-t,--threads", flags.threads, {1, kMaxThreads},
                  "Compute threads (default: one for each usable core)");
  command.integer("--ctx", flags.context, {1, kMaxContext}, "The context window, in tokens");
  command.size("--memory", flags.memory_bytes,
               "Memory for weights, KV cache and buffers (default: what is free)");
  command.choice("--kv", flags.kv, {"f16", "q8"}, "How the KV cache is stored (default: f16)");
}

}  // namespace rung
