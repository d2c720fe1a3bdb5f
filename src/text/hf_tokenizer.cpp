#include "text/hf_tokenizer.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "text/hf/draft.h"
#include "text/hf/folder_config.h"
#include "text/tokenizer.h"

namespace rung {
namespace {

using TokenOfRole = std::map<std::string, Token>;

TokenizerDraft read_tokenizer_model(const std::filesystem::path& path, FolderConfig& config) {
  TokenizerDraft draft =
      read_sentencepiece_model(read_file(path, kMaxTokenizerFileBytes), path.string());
  // The rest is what transformers' LlamaTokenizer assumes of such a file.
  const bool adds_prefix =
      config.adds_prefix_space.value_or(*draft.settings.find_bool(tokenizer_key::kAddSpacePrefix));
  draft.settings.set(tokenizer_key::kAddSpacePrefix, adds_prefix);
  if (adds_prefix) {
    draft.settings.set(tokenizer_key::kPrependScheme,
                       std::string(config.is_legacy ? "always" : "first"));
  }
  for (const auto& [role, spelling] :
       {std::pair("bos", "<s>"), {"eos", "</s>"}, {"unk", "<unk>"}}) {
    if (std::ranges::find(draft.spellings, spelling) != draft.spellings.end()) {
      config.spelling_of_role.try_emplace(role, spelling);
    }
  }
  return draft;
}

TokenizerDraft read_draft(const std::filesystem::path& folder, FolderConfig& config) {
  if (std::filesystem::exists(folder / "tokenizer.json")) {
    return read_tokenizer_json(folder / "tokenizer.json");
  }
  if (std::filesystem::exists(folder / "tokenizer.model")) {
    return read_tokenizer_model(folder / "tokenizer.model", config);
  }
  if (!std::filesystem::exists(folder / "vocab.json")) {
    fail(ErrorKind::kNotFound,
         "{} has no tokenizer. Put the model's tokenizer.json there (or tokenizer.model, or "
         "vocab.json and merges.txt).",
         folder.string());
  }
  if (config.adds_prefix_space.value_or(false)) {
    refuse_tokenizer(folder.string(), "add_prefix_space on byte-level BPE");
  }
  return read_vocabulary_and_merges(folder, config.tokenizer_class);
}

void resize(TokenizerDraft& draft, std::size_t size) {
  draft.spellings.resize(size);
  draft.types.resize(size, TokenType::kUnused);
  draft.scores.resize(size);
}

/// Joins the config's added tokens to the vocabulary file's, and gives them all their ids.
void place_added_tokens(const FolderConfig& config, TokenizerDraft& draft) {
  for (const auto& [token, added] : config.added) {
    const auto [entry, is_new] = draft.added.try_emplace(token, added);
    if (!is_new) {
      const bool was_special = entry->second.is_special;
      entry->second = added;
      entry->second.is_special |= was_special;
    }
  }
  for (const auto& [token, added] : draft.added) {
    resize(draft, std::max<std::size_t>(draft.spellings.size(), token + 1));
    draft.spellings[token] = added.content;
  }
}

/// A token that the config calls special is matched whole, and is appended if no file has it.
TokenOfRole place_special_tokens(const FolderConfig& config, TokenizerDraft& draft) {
  std::unordered_map<std::string, Token> token_of;
  for (const auto& [role, spelling] : config.spelling_of_role) {
    token_of[spelling] = -1;
  }
  for (const std::string& spelling : config.other_special_tokens) {
    token_of[spelling] = -1;
  }
  for (std::size_t token = 0; token < draft.spellings.size(); ++token) {
    if (const auto entry = token_of.find(draft.spellings[token]); entry != token_of.end()) {
      entry->second = static_cast<Token>(token);
    }
  }
  const auto place = [&](const std::string& spelling) {
    Token& token = token_of[spelling];
    if (token < 0) {
      token = static_cast<Token>(draft.spellings.size());
      resize(draft, token + 1);
      draft.spellings[token] = spelling;
    }
    draft.added.try_emplace(token, AddedToken{.content = spelling}).first->second.is_special = true;
    return token;
  };
  TokenOfRole roles;
  for (const char* role : {"bos", "eos", "unk", "pad"}) {  // transformers' order
    if (config.spelling_of_role.contains(role)) {
      roles[role] = place(config.spelling_of_role.at(role));
    } else if (config.id_of_role.contains(role) &&
               config.id_of_role.at(role) < std::ssize(draft.spellings)) {
      roles[role] = static_cast<Token>(config.id_of_role.at(role));
    }
  }
  std::ranges::for_each(config.other_special_tokens, place);
  return roles;
}

/// Fine-tunes often add a padding token and forget the embedding. Only such tokens may be lost.
void fit_to_embedding(int rows, const TokenOfRole& roles, const std::string& source,
                      TokenizerDraft& draft) {
  for (Token token = rows; token < std::ssize(draft.spellings); ++token) {
    const bool is_added = draft.added.erase(token) > 0;
    const bool is_eos = roles.contains("eos") && roles.at("eos") == token;
    if (is_eos || (!is_added && draft.types[token] != TokenType::kUnused)) {
      fail(ErrorKind::kBadFile,
           "{} is inconsistent: its tokenizer needs token {} ({:.80}), but the model has only {}. "
           "Use the tokenizer that the model was trained with.",
           source, token, draft.spellings[token], format_count(rows));
    }
  }
  if (rows < std::ssize(draft.spellings)) {
    log_warning("{} has added tokens past the model's {}, such as {:.80}; they are left out",
                source, format_count(rows), draft.spellings.back());
  }
  resize(draft, rows);
}

void label_tokens(TokenizerDraft& draft) {
  for (const auto& [token, added] : draft.added) {
    TokenType& type = draft.types[token];
    if (type != TokenType::kUnknown && type != TokenType::kControl) {
      type = added.is_special || has_control_shape(added.content) ? TokenType::kControl
                                                                  : TokenType::kUserDefined;
    }
  }
  for (std::size_t token = 0; token < draft.spellings.size(); ++token) {
    if (draft.spellings[token].empty()) {
      draft.spellings[token] = fmt::format("[PAD{}]", token);
      draft.types[token] = TokenType::kUnused;
    }
  }
}

/// llama.cpp aborts on a repeated spelling, and which id the model was trained with is unknown.
void check_spellings_differ(const TokenizerDraft& draft, const std::string& source) {
  std::unordered_map<std::string_view, Token> added_tokens;
  for (const auto& [token, added] : draft.added) {
    added_tokens.emplace(added.content, token);
  }
  for (Token token = 0; token < std::ssize(draft.spellings); ++token) {
    const auto added = added_tokens.find(draft.spellings[token]);
    if (added != added_tokens.end() && added->second != token) {
      fail(ErrorKind::kBadFile,
           "{} is inconsistent: its files give {:.80} both the id {} and the id {}. Download them "
           "again, all from one revision.",
           source, added->first, token, added->second);
    }
  }
}

void write_stripping_tokens(const TokenizerDraft& draft, const char* key, bool AddedToken::* strips,
                            Metadata& metadata) {
  std::vector<std::int32_t> tokens;
  for (const auto& [token, added] : draft.added) {
    if (added.*strips) {
      tokens.push_back(token);
    }
  }
  if (!tokens.empty()) {
    metadata.set(key, std::move(tokens));
  }
}

void write_roles(TokenOfRole roles, const FolderConfig& config, const TokenizerDraft& draft,
                 Metadata& metadata) {
  std::erase_if(roles, [&](const auto& role) { return role.second >= std::ssize(draft.types); });
  bool adds_bos = config.adds_bos.value_or(draft.wants_bos_by_default);
  const auto opening = std::ranges::find(draft.spellings, draft.opening_token);
  if (opening != draft.spellings.end()) {
    const auto token = static_cast<Token>(opening - draft.spellings.begin());
    adds_bos = roles.try_emplace("bos", token).first->second == token;
  }
  metadata.set(tokenizer_key::kAddBos, adds_bos && roles.contains("bos"));
  for (const auto& [role, key] : {std::pair("bos", tokenizer_key::kBos),
                                  {"eos", tokenizer_key::kEos},
                                  {"unk", tokenizer_key::kUnknown},
                                  {"pad", tokenizer_key::kPadding}}) {
    if (roles.contains(role)) {
      metadata.set(key, static_cast<std::uint32_t>(roles.at(role)));
    }
  }
}

void write_chat_templates(const FolderConfig& config, Metadata& metadata) {
  std::vector<std::string> names;
  for (const auto& [name, source] : config.chat_templates) {
    if (name == "default") {
      metadata.set("tokenizer.chat_template", source);
      continue;
    }
    std::string& key_name = names.emplace_back(name);
    std::ranges::replace_if(key_name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    metadata.set("tokenizer.chat_template." + key_name, source);
  }
  if (!names.empty()) {
    metadata.set("tokenizer.chat_templates", std::move(names));
  }
}

}  // namespace

void import_hf_tokenizer(const std::filesystem::path& folder, int vocabulary_size,
                         Metadata& metadata) {
  FolderConfig config = read_folder_config(folder);
  TokenizerDraft draft = read_draft(folder, config);
  place_added_tokens(config, draft);
  const TokenOfRole roles = place_special_tokens(config, draft);
  if (vocabulary_size > 0) {
    checked_token_id(vocabulary_size - 1, folder.string());
    fit_to_embedding(vocabulary_size, roles, folder.string(), draft);
  }
  label_tokens(draft);
  check_spellings_differ(draft, folder.string());

  for (const auto& [key, value] : draft.settings.entries()) {
    metadata.set(key, value);
  }
  write_roles(roles, config, draft, metadata);
  write_stripping_tokens(draft, tokenizer_key::kStripLeft, &AddedToken::strips_left, metadata);
  write_stripping_tokens(draft, tokenizer_key::kStripRight, &AddedToken::strips_right, metadata);
  write_chat_templates(config, metadata);
  write_vocabulary(std::move(draft), metadata);

  // Fail now, and not when a model that took minutes to convert is first loaded.
  const Tokenizer check(metadata);
}

}  // namespace rung
