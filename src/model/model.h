// A decoder's weights in memory, and the one forward pass over them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "model/batch.h"
#include "model/mixture/options.h"
#include "model/sequence.h"
#include "model/spec.h"
#include "weights/experts/expert_counts.h"
#include "weights/gguf.h"

namespace rung {

class Profile;
struct Kernels;

struct ModelOptions {
  KvType kv_type = KvType::kF16;
  /// Null: the best set for this CPU, or the one that RUNG_ISA names.
  const Kernels* kernels = nullptr;
  ExpertOptions experts;
};

class Model {
 public:
  /// Checks the file against its family and reads the weights; `file` is not needed afterwards.
  /// `pool` and `budget` must outlive the model and its sequences.
  Model(const GgufFile& file, const ModelOptions& options, ThreadPool& pool, MemoryBudget& budget);
  ~Model();

  const ModelSpec& spec() const;

  /// An empty sequence. Its KV cache grows as `forward` adds tokens.
  Sequence new_sequence() const;

  /// The memory that a sequence of this many tokens holds.
  std::uint64_t sequence_bytes(int tokens) const;

  /// The memory that sequences and working space can have. An expert cache shrinks to give it.
  std::uint64_t spare_bytes() const;

  /// Whether some experts do not fit in RAM, as things stand.
  bool streams_experts() const;

  /// The most tokens that it pays to put in one pass. Each pass reads the streamed experts again.
  int max_batch_tokens() const;

  /// Frees the buffers that are kept from the largest batch so far, and the last result with them.
  void release_working_space();

  /// Nothing for a dense model. From any thread.
  std::optional<ExpertCounts> expert_counts() const;

  /// Later passes add their uses of experts to `trace`, until this is called with null.
  void set_expert_trace(ExpertTrace* trace);

  /// Later passes add their times to `profile`, until this is called with null.
  void set_profile(Profile* profile);

  /// Appends each entry's tokens to its sequence, and computes the wanted outputs. Their bits do
  /// not depend on the thread count, on neighbours, or on how the tokens were cut into batches.
  /// The result is valid until the next call; one caller at a time.
  /// Throws kOutOfMemory, kNumeric, kIo or kCancelled, and then leaves every sequence as it was.
  BatchResult forward(const Batch& batch);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rung
