#include "model/testing/random_model.h"

#include <unistd.h>

#include <map>
#include <random>

#include <fmt/format.h>

#include "quant/codec.h"
#include "weights/gguf_writer.h"

namespace rung {
namespace {

constexpr std::uint32_t kWidth = 256;  // one block of the K types
constexpr std::uint32_t kKvWidth = 64;
constexpr std::uint32_t kVocabulary = 101;

Metadata settings_of(const RandomModel& model) {
  Metadata metadata;
  metadata.set("general.architecture", model.family);
  const std::map<std::string, std::uint32_t> sizes = {
      {"block_count", model.layers},
      {"embedding_length", kWidth},
      {"feed_forward_length", kWidth},
      {"context_length", 2048},
      {"attention.head_count", 4},
      {"attention.head_count_kv", 1},
      {"expert_used_count", model.experts > 0 ? 3 : 0},
      {"expert_count", model.experts}};
  for (const auto& [key, value] : sizes) {
    metadata.set(model.family + "." + key, value);
  }
  metadata.set(model.family + ".attention.layer_norm_rms_epsilon", 1e-5F);
  return metadata;
}

std::vector<TensorInfo> tensors_of(const RandomModel& model) {
  std::vector<TensorInfo> tensors;
  std::size_t turn = 0;
  const auto add = [&](const std::string& stem, std::vector<std::uint64_t> shape) {
    const TensorType type =
        shape.size() == 1 ? TensorType::kF32 : model.types[turn++ % model.types.size()];
    tensors.push_back({.name = stem + ".weight", .type = type, .shape = std::move(shape)});
  };
  add("token_embd", {kWidth, kVocabulary});
  add("output_norm", {kWidth});
  const auto experts = static_cast<std::uint64_t>(model.experts);
  for (int layer = 0; layer < model.layers; ++layer) {
    const std::string prefix = fmt::format("blk.{}.", layer);
    add(prefix + "attn_norm", {kWidth});
    add(prefix + "ffn_norm", {kWidth});
    add(prefix + "attn_q", {kWidth, kWidth});
    add(prefix + "attn_k", {kWidth, kKvWidth});
    add(prefix + "attn_v", {kWidth, kKvWidth});
    add(prefix + "attn_output", {kWidth, kWidth});
    for (const char* part : {"ffn_gate", "ffn_up", "ffn_down"}) {
      if (experts > 0) {
        add(prefix + part + "_exps", {kWidth, kWidth, experts});
      } else {
        add(prefix + part, {kWidth, kWidth});
      }
    }
    if (experts > 0) {
      add(prefix + "ffn_gate_inp", {kWidth, experts});
    }
  }
  return tensors;
}

}  // namespace

RandomModelFile::RandomModelFile(const RandomModel& model)
    : path_(std::filesystem::temp_directory_path() /
            fmt::format("rung-random-{}-{}.gguf", getpid(), fmt::ptr(this))) {
  // Encoding is slow, so every row is drawn from a few hundred of its type.
  constexpr std::size_t kDistinctRows = 300;
  std::mt19937 random(1);
  std::vector<float> values(kDistinctRows * kWidth);
  std::normal_distribution<float> weight(0, 0.06F);
  for (float& value : values) {
    value = weight(random);
  }
  std::map<TensorType, std::vector<std::byte>> rows;
  for (const TensorType type : model.types) {
    rows[type].resize(encoded_bytes(type, values.size()));
    encode_values(type, values, rows[type]);
  }

  const std::vector<TensorInfo> tensors = tensors_of(model);
  GgufWriter writer(path_, settings_of(model), tensors);
  const std::vector<float> ones(kWidth, 1);
  for (const TensorInfo& tensor : tensors) {
    if (tensor.shape.size() == 1) {
      writer.append(std::as_bytes(std::span(ones)));
      continue;
    }
    const std::size_t row_bytes = encoded_bytes(tensor.type, kWidth);
    const std::size_t count = tensor.shape[1] * (tensor.shape.size() > 2 ? tensor.shape[2] : 1);
    std::vector<std::byte> bytes;
    for (std::size_t row = 0; row < count; ++row) {
      const std::byte* first = &rows[tensor.type][random() % kDistinctRows * row_bytes];
      bytes.insert(bytes.end(), first, first + row_bytes);
    }
    writer.append(bytes);
  }
  writer.commit();
}

RandomModelFile::~RandomModelFile() {
  unlink(path_.c_str());
}

}  // namespace rung
