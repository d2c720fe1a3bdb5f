// What the names of a repository's GGUF files tell: their quant, and which are parts of one model.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hub/repository.h"

namespace rung {

/// One model among a repository's files. Its names are in lower case.
struct GgufVariant {
  /// What asks for it after the colon: `label` if no other variant has that, or else `stem`.
  std::string name;
  /// The quant in its file or folder name, such as "q4_k_m". It may be empty.
  std::string label;
  /// Its path without the part numbers and ".gguf".
  std::string stem;
  /// In order.
  std::vector<RepositoryFile> parts;
  bool is_complete = true;
};

/// Sorted by stem. Vision projectors and importance matrices are not models, and are left out.
std::vector<GgufVariant> find_gguf_variants(std::span<const RepositoryFile> files);

/// What a user typed after the colon, as a variant's `label` or `stem` would spell it.
std::string normalise_quant(std::string_view typed);

/// False if the label names a type that rung does not run.
bool may_be_supported(std::string_view label);

}  // namespace rung
