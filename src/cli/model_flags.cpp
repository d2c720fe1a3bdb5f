#include "cli/model_flags.h"

#include "base/log.h"
#include "local/model_options.h"

namespace rung {

ModelOptions ModelFlags::model_options() const {
  return local_model_options(quantise_kv());
}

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

void warn_if_past_training(int tokens, const ModelSpec& spec) {
  if (tokens > spec.trained_context) {
    log_warning("this run reaches {} tokens, but the model was trained for {}", tokens,
                spec.trained_context);
  }
}

}  // namespace rung
