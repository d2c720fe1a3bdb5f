// Reads a Hugging Face folder's tokenizer into the keys that GGUF stores.
#pragma once

#include <filesystem>

#include "base/metadata.h"

namespace rung {

/// Sets `tokenizer.ggml.*` and the chat templates, as llama.cpp expects them. The token list is
/// padded to `vocabulary_size`, the rows of the embedding; zero leaves it as it is.
void import_hf_tokenizer(const std::filesystem::path& folder, int vocabulary_size,
                         Metadata& metadata);

}  // namespace rung
