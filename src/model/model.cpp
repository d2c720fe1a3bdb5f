#include "model/model.h"

#include "base/arithmetic.h"
#include "model/decoder.h"

namespace rung {

struct Model::Parts {
  Parts(const GgufFile& file, const ModelOptions& options, ThreadPool& pool, MemoryBudget& budget)
      : spec(describe_model(file.metadata())),
        compute{options.kernels != nullptr ? *options.kernels : chosen_kernels(), pool, budget},
        weights(WeightLoader(file, compute.kernels), spec, pool, budget),
        layout(spec, options.kv_type, compute.kernels),
        decoder(spec, weights, layout, compute, file.metadata().source()) {
    spec.vocabulary_size = weights.embedding.rows;
    // A model that could load but never answer is refused now.
    budget.require(layout.page_bytes(), "the KV cache");
  }

  ModelSpec spec;
  Compute compute;
  DecoderWeights weights;
  KvLayout layout;
  Decoder decoder;
};

Model::Model(const GgufFile& file, const ModelOptions& options, ThreadPool& pool,
             MemoryBudget& budget)
    : parts_(std::make_unique<Parts>(file, options, pool, budget)) {}

Model::~Model() = default;

const ModelSpec& Model::spec() const {
  return parts_->spec;
}

Sequence Model::new_sequence() const {
  return Sequence(parts_->layout);
}

std::uint64_t Model::sequence_bytes(int tokens) const {
  return divide_up(tokens, kPagePositions) * parts_->layout.page_bytes();
}

void Model::set_profile(Profile* profile) {
  parts_->compute.profile = profile;
}

BatchResult Model::forward(const Batch& batch) {
  return parts_->decoder.forward(batch);
}

}  // namespace rung
