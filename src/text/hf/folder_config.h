// What the small files beside a vocabulary say about its tokenizer.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/hf/draft.h"

namespace rung {

struct FolderConfig {
  std::string tokenizer_class;
  std::map<Token, AddedToken> added;
  /// By role: "bos", "eos", "unk" and "pad".
  std::map<std::string, std::string> spelling_of_role;
  /// From config.json, for a role that has no spelling.
  std::map<std::string, std::int64_t> id_of_role;
  std::vector<std::string> other_special_tokens;
  std::optional<bool> adds_bos;
  std::optional<bool> adds_prefix_space;
  bool is_legacy = false;
  /// By name. The usual one is "default".
  std::map<std::string, std::string> chat_templates;
};

/// Every file is optional. Where two disagree, the one that transformers follows wins.
FolderConfig read_folder_config(const std::filesystem::path& folder);

}  // namespace rung
