#include "convert/tensor_plan.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "weights/file_faults.h"

namespace rung {
namespace {

constexpr const char* kEmbeddingName = "model.embed_tokens.weight";
constexpr const char* kOutputName = "lm_head.weight";

/// One matrix of a layer.
struct Projection {
  std::string_view source_name;
  std::string_view target_name;
  int columns = 0;
  int rows = 0;
  bool has_bias = false;
  bool is_rotated = false;
  MatrixRole role = MatrixRole::kOrdinary;
};

std::vector<Projection> projections_of(const SourceModel& model) {
  const int width = model.width;
  const int queries = model.heads * model.head_size;
  const int keys = model.kv_heads * model.head_size;
  const int inner = model.feed_forward_width;
  const bool qkv_bias = model.family.has_qkv_biases || model.has_attention_biases;
  const bool inner_bias = model.has_feed_forward_biases;
  return {
      {"self_attn.q_proj", "attn_q", width, queries, qkv_bias, true},
      {"self_attn.k_proj", "attn_k", width, keys, qkv_bias, true},
      {"self_attn.v_proj", "attn_v", width, keys, qkv_bias, false, MatrixRole::kAttentionValues},
      {"self_attn.o_proj", "attn_output", queries, width, model.has_attention_biases},
      {"mlp.gate_proj", "ffn_gate", width, inner, inner_bias},
      {"mlp.up_proj", "ffn_up", width, inner, inner_bias},
      {"mlp.down_proj", "ffn_down", inner, width, inner_bias, false, MatrixRole::kFeedForwardDown},
  };
}

/// Outermost first, as config.json's readers know it.
std::string describe_shape(const std::vector<std::uint64_t>& shape) {
  std::string text;
  for (auto length = shape.rbegin(); length != shape.rend(); ++length) {
    text += fmt::format("{}{}", text.empty() ? "" : " x ", *length);
  }
  return printable(text);
}

bool are_identical(const TensorFiles& files, const TensorInfo& first, const TensorInfo& second) {
  if (first.type != second.type || first.shape != second.shape) {
    return false;
  }
  std::string first_piece;
  std::string second_piece;
  for (std::uint64_t offset = 0; offset < first.bytes; offset += kMiB) {
    first_piece.resize(std::min(kMiB, first.bytes - offset));
    second_piece.resize(first_piece.size());
    files.read(first, offset, std::as_writable_bytes(std::span(first_piece)));
    files.read(second, offset, std::as_writable_bytes(std::span(second_piece)));
    if (first_piece != second_piece) {
      return false;
    }
  }
  return true;
}

class Planner {
 public:
  Planner(const SourceModel& model, const TensorFiles& files, const QuantMix& mix,
          const std::filesystem::path& folder)
      : model_(model), files_(files), mix_(mix), folder_(folder.string()) {}

  std::vector<PlannedTensor> plan() && {
    const bool is_tied = shares_embedding_with_output();
    // A tied checkpoint may keep its one copy under either name.
    const bool has_only_output = is_tied && files_.find_tensor(kEmbeddingName) == nullptr &&
                                 files_.find_tensor(kOutputName) != nullptr;
    add_token_matrix(has_only_output ? kOutputName : kEmbeddingName, "token_embd.weight",
                     is_tied ? MatrixRole::kOutput : MatrixRole::kOrdinary);
    for (int layer = 0; layer < model_.layers; ++layer) {
      add_layer(layer);
    }
    add_vector("model.norm.weight", "output_norm.weight", model_.width);
    if (is_tied) {
      used_names_.insert(kOutputName);
    } else {
      add_token_matrix(kOutputName, "output.weight", MatrixRole::kOutput);
    }
    refuse_leftovers();
    return std::move(planned_);
  }

 private:
  /// As in transformers, two copies that differ are both kept, whatever the config says.
  bool shares_embedding_with_output() const {
    const TensorInfo* embedding = files_.find_tensor(kEmbeddingName);
    const TensorInfo* output = files_.find_tensor(kOutputName);
    return model_.ties_output && (embedding == nullptr || output == nullptr ||
                                  are_identical(files_, *embedding, *output));
  }

  void add_layer(int layer) {
    const std::string source = fmt::format("model.layers.{}.", layer);
    const std::string target = fmt::format("blk.{}.", layer);
    add_vector(source + "input_layernorm.weight", target + "attn_norm.weight", model_.width);
    add_vector(source + "post_attention_layernorm.weight", target + "ffn_norm.weight",
               model_.width);
    if (model_.family.norms_queries_and_keys) {
      const int size = model_.head_size;
      add_vector(source + "self_attn.q_norm.weight", target + "attn_q_norm.weight", size);
      add_vector(source + "self_attn.k_norm.weight", target + "attn_k_norm.weight", size);
    }
    for (const Projection& projection : projections_of(model_)) {
      add_projection(source + std::string(projection.source_name),
                     target + std::string(projection.target_name), projection, layer);
    }
  }

  void add_projection(const std::string& source, const std::string& target,
                      const Projection& projection, int layer) {
    const bool interleaves = projection.is_rotated && model_.family.interleaves_rope_pairs;
    const int head_size = interleaves ? model_.head_size : 0;
    const TensorType type =
        choose_matrix_type(mix_, model_, projection.role, layer, projection.columns);
    add(source + ".weight", target + ".weight", type, {projection.columns, projection.rows},
        head_size);
    if (projection.has_bias) {
      add(source + ".bias", target + ".bias", TensorType::kF32, {projection.rows}, head_size);
    }
  }

  void add_token_matrix(const std::string& source, const std::string& target, MatrixRole role) {
    add(source, target, choose_matrix_type(mix_, model_, role, 0, model_.width),
        {model_.width, model_.vocabulary_size}, 0);
  }

  void add_vector(const std::string& source, const std::string& target, int length) {
    add(source, target, TensorType::kF32, {length}, 0);
  }

  void add(const std::string& source_name, const std::string& target_name, TensorType type,
           std::initializer_list<int> lengths, int interleaved_head_size) {
    const std::vector<std::uint64_t> shape(lengths.begin(), lengths.end());
    const TensorInfo* source = files_.find_tensor(source_name);
    if (source == nullptr) {
      fail(ErrorKind::kBadFile,
           "{} has no tensor {}, which its config.json calls for. Get the config and the weights "
           "from the same model.",
           folder_, source_name);
    }
    if (source->shape != shape) {
      fail(ErrorKind::kBadFile,
           "{} has tensor {} as {}, but its config.json calls for {}. Get the config and the "
           "weights from the same model.",
           folder_, source_name, describe_shape(source->shape), describe_shape(shape));
    }
    used_names_.insert(source_name);
    planned_.push_back({.source = source,
                        .target = {.name = target_name, .type = type, .shape = shape},
                        .interleaved_head_size = interleaved_head_size});
  }

  void refuse_leftovers() const {
    for (const TensorInfo& tensor : files_.tensors()) {
      // Old checkpoints store the rope frequencies, which transformers also computes afresh.
      if (!used_names_.contains(tensor.name) && !tensor.name.ends_with(".rotary_emb.inv_freq")) {
        fail(ErrorKind::kUnsupported,
             "{} has tensor {}, which the {} model in its config.json has no place for. Leaving "
             "it out could change the answers; use a checkpoint without it.",
             folder_, printable(tensor.name), model_.family.model_type);
      }
    }
  }

  const SourceModel& model_;
  const TensorFiles& files_;
  const QuantMix& mix_;
  std::string folder_;
  std::vector<PlannedTensor> planned_;
  std::set<std::string> used_names_;
};

}  // namespace

std::vector<PlannedTensor> plan_tensors(const SourceModel& model, const TensorFiles& files,
                                        const QuantMix& mix, const std::filesystem::path& folder) {
  return Planner(model, files, mix, folder).plan();
}

}  // namespace rung
