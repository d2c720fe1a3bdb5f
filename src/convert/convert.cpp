#include "convert/convert.h"

#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "convert/generation_defaults.h"
#include "convert/tensor_encoder.h"
#include "text/hf_tokenizer.h"
#include "weights/gguf_writer.h"
#include "weights/safetensors.h"

namespace rung {
namespace {

constexpr std::uint64_t kMaxConfigBytes = 16 * kMiB;

/// The revision of the block layouts, which llama.cpp checks.
constexpr std::uint32_t kQuantizationVersion = 2;

bool is_present(const std::filesystem::path& path) {
  std::error_code error;
  // If the look-up itself fails, reading the file will say why.
  return std::filesystem::exists(path, error) || error;
}

ConfigFile read_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  if (is_present(path)) {
    return {read_file(path, kMaxConfigBytes), path.string()};
  }
  if (is_present(folder / "adapter_config.json")) {
    fail(ErrorKind::kUnsupported,
         "{} holds an adapter, not a whole model. Merge it into its base model first, with PEFT's "
         "merge_and_unload.",
         folder.string());
  }
  fail(ErrorKind::kNotFound,
       "{} has no config.json. Name the folder that holds a model's config.json and safetensors.",
       folder.string());
}

ConfigFile read_generation_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "generation_config.json";
  return {is_present(path) ? read_file(path, kMaxConfigBytes) : "{}", path.string()};
}

SourceModel describe_remote_source(std::string_view config_json, std::string_view source) {
  return describe_source(ConfigFile(config_json, fmt::format("the config.json of {}", source)));
}

GgufHeader header_of(const SourceModel& model, const QuantMix& mix,
                     const std::vector<PlannedTensor>& plan) {
  GgufHeader header = {.metadata = model.metadata};
  header.metadata.set("general.type", std::string("model"));
  header.metadata.set("general.file_type", mix.file_type);
  header.metadata.set("general.quantization_version", kQuantizationVersion);
  if (!model.rope_factors.empty()) {
    header.tensors.push_back({.name = "rope_freqs.weight",
                              .shape = {model.rope_factors.size()},
                              .bytes = std::span(model.rope_factors).size_bytes()});
  }
  for (const PlannedTensor& tensor : plan) {
    header.tensors.push_back(tensor.target);
  }
  return header;
}

std::uint64_t count_source_bytes(const std::vector<PlannedTensor>& plan) {
  std::uint64_t bytes = 0;
  for (const PlannedTensor& tensor : plan) {
    for (const SourceRows& rows : tensor.sources) {
      const TensorInfo& source = *rows.tensor;
      bytes += source.shape.size() > 1 ? encoded_bytes(source.type, rows.count * source.shape[0])
                                       : source.bytes;
    }
  }
  return bytes;
}

}  // namespace

std::string canonical_quant(std::string_view name) {
  return std::string(find_quant_mix(name).name);
}

void check_convertible(std::string_view config_json, std::string_view source) {
  describe_remote_source(config_json, source);
}

GgufHeader preview_conversion(const std::filesystem::path& folder, std::string_view quant) {
  const QuantMix& mix = find_quant_mix(quant);
  const SourceModel model = describe_source(read_config(folder));
  const SafetensorsFiles files(folder);
  return header_of(model, mix,
                   plan_tensors(model, {folder.native(), files.tensors(), &files}, mix));
}

GgufHeader preview_conversion(std::string_view config_json, std::span<const TensorInfo> tensors,
                              std::string_view quant, std::string_view source) {
  const QuantMix& mix = find_quant_mix(quant);
  const SourceModel model = describe_remote_source(config_json, source);
  return header_of(model, mix, plan_tensors(model, {source, tensors}, mix));
}

void convert_model(const std::filesystem::path& folder, const std::filesystem::path& output,
                   std::string_view quant, ThreadPool& pool, const ConvertProgress& progress,
                   std::string_view name) {
  const QuantMix& mix = find_quant_mix(quant);
  const ConfigFile config = read_config(folder);
  const SourceModel model = describe_source(config);
  const SafetensorsFiles files(folder);
  const std::vector<PlannedTensor> plan =
      plan_tensors(model, {folder.native(), files.tensors(), &files}, mix);

  GgufHeader header = header_of(model, mix, plan);
  if (!name.empty()) {
    header.metadata.set("general.name", std::string(name));
  }
  import_hf_tokenizer(folder, model.vocabulary_size, header.metadata);
  import_generation_defaults(read_generation_config(folder), config, model.vocabulary_size,
                             header.metadata);
  GgufWriter writer(output, header.metadata, header.tensors);
  writer.append(std::as_bytes(std::span(model.rope_factors)));

  TensorEncoder encoder(files, folder.string(), pool);
  const std::uint64_t total_bytes = count_source_bytes(plan);
  std::uint64_t done_bytes = 0;
  for (const PlannedTensor& tensor : plan) {
    encoder.encode(tensor, [&](std::span<const std::byte> rows, std::uint64_t source_bytes) {
      writer.append(rows);
      done_bytes += source_bytes;
      if (progress) {
        progress(done_bytes, total_bytes);
      }
    });
  }
  writer.commit();
}

}  // namespace rung
