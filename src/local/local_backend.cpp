#include "local/local_backend.h"

#include <malloc.h>

#include <utility>

#include "base/log.h"
#include "base/units.h"
#include "engine/engine.h"
#include "hub/resolve.h"
#include "local/engine_setup.h"
#include "local/expert_metrics.h"
#include "local/job_maker.h"
#include "local/model_options.h"
#include "model/model.h"
#include "text/tokenizer.h"
#include "weights/gguf.h"

namespace rung {
namespace {

int choose_context(int wanted, const ModelSpec& spec) {
  if (wanted > spec.trained_context) {
    log_warning(
        "the window of {} tokens is longer than the {} that this model was trained for. Its "
        "answers past that length may be nonsense.",
        wanted, spec.trained_context);
  }
  return wanted > 0 ? wanted : spec.trained_context;
}

}  // namespace

struct LocalBackend::Parts {
  Parts(const LocalOptions& options, std::string backend_name, const GgufFile& file,
        ThreadPool& pool, MemoryBudget& process_budget)
      : name(std::move(backend_name)),
        own_budget(options.memory_bytes > 0
                       ? std::make_unique<MemoryBudget>(options.memory_bytes, &process_budget)
                       : nullptr),
        budget(own_budget ? *own_budget : process_budget),
        setup(options, file, pool, budget),
        model(file, local_model_options(options.quantise_kv), pool, budget),
        spare_bytes(model.spare_bytes()),
        context(choose_context(options.context, model.spec())),
        tokenizer(file.metadata()),
        jobs(
            file.metadata(), tokenizer,
            {.backend = name, .vocabulary_size = model.spec().vocabulary_size, .context = context}),
        engine(model, budget, setup.scheduler_options(), options.max_queued) {
    if (tokenizer.size() > model.spec().vocabulary_size) {
      fail(ErrorKind::kBadFile,
           "{} is inconsistent: its tokenizer has {} tokens, but its embeddings have {}. Download "
           "or convert it again.",
           file.metadata().source(), tokenizer.size(), model.spec().vocabulary_size);
    }
  }

  void start(Request request, const EventSink& sink, std::stop_token stop);
  void require_memory_for(int prompt_tokens) const;

  std::string name;
  std::unique_ptr<MemoryBudget> own_budget;
  MemoryBudget& budget;
  EngineSetup setup;
  Model model;
  std::uint64_t spare_bytes;  // what the weights left of the budget
  int context;
  Tokenizer tokenizer;
  JobMaker jobs;
  MetricSource metrics = {{{"backend", name}}, [this] { return expert_metrics(model); }};
  Engine engine;  // last, since its thread uses the rest
};

/// Spares the caller a long prefill that must fail. No retry can help, but a shorter prompt can, so
/// to a client this is an overflow.
void LocalBackend::Parts::require_memory_for(int prompt_tokens) const {
  if (const std::uint64_t needed = model.sequence_bytes(prompt_tokens); needed > spare_bytes) {
    fail(ErrorKind::kContextLength,
         "the prompt is too long for the memory: its {} tokens need {} of KV cache, and only {} "
         "is left beside the weights. Shorten it, raise --memory or use --kv q8.",
         prompt_tokens, format_bytes(needed), format_bytes(spare_bytes));
  }
}

void LocalBackend::Parts::start(Request request, const EventSink& sink, std::stop_token stop) {
  std::string cache_scope = request.cache_scope;
  if (std::optional<Job> job = jobs.make(std::move(request), sink, std::move(stop))) {
    job->cache_scope = std::move(cache_scope);
    require_memory_for(static_cast<int>(job->prompt.size()));
    engine.submit(std::move(*job));
  }
}

LocalBackend::LocalBackend(const LocalOptions& options, ThreadPool& pool, MemoryBudget& budget) {
  const ResolvedModel resolved = resolve_model(options.model, pool);
  parts_ = std::make_unique<Parts>(options, options.name.empty() ? resolved.name : options.name,
                                   GgufFile(resolved.path), pool, budget);
  // The file's metadata was many small strings, which malloc would otherwise keep for itself.
  malloc_trim(0);
}

LocalBackend::~LocalBackend() = default;

const std::string& LocalBackend::name() const {
  return parts_->name;
}

int LocalBackend::context() const {
  return parts_->context;
}

void LocalBackend::generate(Request request, EventSink sink, std::stop_token stop) {
  try {
    parts_->start(std::move(request), sink, std::move(stop));
  } catch (const std::exception&) {
    sink(Failed{current_error()});
  }
}

}  // namespace rung
