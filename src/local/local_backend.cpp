#include "local/local_backend.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/units.h"
#include "base/utf8.h"
#include "engine/engine.h"
#include "hub/resolve.h"
#include "local/answer_writer.h"
#include "local/prompt_encoder.h"
#include "local/sampling.h"
#include "model/model.h"
#include "text/tokenizer.h"
#include "weights/gguf.h"

namespace rung {
namespace {

// These bound the work for each token, which every running request waits for.
constexpr int kMaxChoices = 128;
constexpr int kMaxStops = 256;
constexpr int kMaxTopLogprobs = 100;

void check_count(const std::string& parameter, std::int64_t count, int lowest, int highest) {
  if (count < lowest || count > highest) {
    throw Error(ErrorKind::kInvalidRequest,
                fmt::format("{} must be from {} to {}, not {}", parameter, lowest, highest, count),
                parameter);
  }
}

void check_limits(const Request& request) {
  check_count("n", request.choices, 1, kMaxChoices);
  check_count("top_logprobs", request.top_logprobs.value_or(0), 0, kMaxTopLogprobs);
  if (request.max_tokens.value_or(0) < 0) {
    throw Error(ErrorKind::kInvalidRequest, "max_tokens must not be negative", "max_tokens");
  }
  if (request.stop.size() > kMaxStops) {
    throw Error(
        ErrorKind::kInvalidRequest,
        fmt::format("stop has {} strings, and the limit is {}", request.stop.size(), kMaxStops),
        "stop");
  }
  for (const std::string& stop : request.stop) {
    if (stop.empty() || find_invalid_utf8(stop) != std::string_view::npos) {
      throw Error(ErrorKind::kInvalidRequest, "a stop string must be valid UTF-8, and not empty",
                  "stop");
    }
  }
}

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
        model(file, {.kv_type = options.quantise_kv ? KvType::kQ8 : KvType::kF16}, pool,
              own_budget ? *own_budget : process_budget),
        spare_bytes((own_budget ? *own_budget : process_budget).free_bytes()),
        context(choose_context(options.context, model.spec())),
        tokenizer(file.metadata()),
        prompts(file.metadata(), tokenizer, model.spec().vocabulary_size, context),
        sampling_defaults(read_sampling_defaults(file.metadata())),
        engine(model, spare_bytes, options.max_queued) {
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
  Model model;
  std::uint64_t spare_bytes;  // what the weights left of the budget
  int context;
  Tokenizer tokenizer;
  PromptEncoder prompts;
  SamplerOptions sampling_defaults;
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
  check_limits(request);
  SamplerOptions sampling =
      resolve_sampling(request.sampling, sampling_defaults, model.spec().vocabulary_size);
  std::vector<Token> prompt = prompts.encode(request.prompt);
  const auto prompt_tokens = static_cast<int>(prompt.size());
  require_memory_for(prompt_tokens);
  const bool is_chat = std::holds_alternative<std::vector<Message>>(request.prompt);
  auto writer = std::make_shared<AnswerWriter>(
      tokenizer,
      AnswerOptions{.choices = request.choices,
                    .prompt_tokens = prompt_tokens,
                    .stops = std::move(request.stop),
                    .drops_leading_space = is_chat && tokenizer.adds_space_prefix(),
                    .receipt = {.backend = name,
                                .reason = "the request named this model",
                                .ignored = std::move(request.ignored)}},
      sink);
  if (request.max_tokens == 0) {
    writer->answer_with_nothing();
    return;
  }
  const int room = context - prompt_tokens;
  engine.submit({.prompt = std::move(prompt),
                 .sampling = std::move(sampling),
                 .max_tokens = std::min(request.max_tokens.value_or(room), room),
                 .choices = request.choices,
                 .top_logprobs = request.top_logprobs,
                 .stop = std::move(stop),
                 .listener = std::move(writer)});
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
