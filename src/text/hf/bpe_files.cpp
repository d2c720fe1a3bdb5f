// Reads a vocabulary and its merges from tokenizer.json, or from vocab.json and merges.txt.
#include <algorithm>
#include <sstream>
#include <unordered_map>

#include "text/hf/draft.h"
#include "text/hf/json_files.h"

namespace rung {
namespace {

void read_spellings(const Json& vocabulary, std::string_view source, TokenizerDraft& draft) {
  for (const auto& [spelling, id] : vocabulary.get_ref<const Json::object_t&>()) {
    const auto token = static_cast<std::size_t>(checked_token_id(id.get<std::int64_t>(), source));
    if (token >= draft.spellings.size()) {
      draft.spellings.resize(token + 1);
      draft.types.resize(token + 1, TokenType::kUnused);
    }
    if (draft.types[token] != TokenType::kUnused) {
      fail(ErrorKind::kBadFile, "{} gives the id {} to two tokens. Download it again.", source,
           token);
    }
    draft.spellings[token] = spelling;
    draft.types[token] = TokenType::kNormal;
  }
}

void read_merges(const Json& merges, std::string_view source, TokenizerDraft& draft) {
  draft.merges.reserve(merges.size());
  for (const Json& merge : merges.get_ref<const Json::array_t&>()) {
    if (!merge.is_array()) {
      draft.merges.push_back(merge.get<std::string>());
      continue;
    }
    if (merge.size() != 2) {
      fail(ErrorKind::kBadFile, "{} has a merge that is not two tokens. Download it again.",
           source);
    }
    std::string line = merge[0].get<std::string>() + ' ' + merge[1].get<std::string>();
    // Both alphabets replace spaces before merging, so a pair with one of its own never applies.
    if (std::ranges::count(line, ' ') == 1) {
      draft.merges.push_back(std::move(line));
    }
  }
}

void check_model(const Json& model, std::string_view source) {
  // The oldest files do not name their type.
  const Json& type = member(model, "type");
  if (type.is_null() ? !model.contains("merges") : type != "BPE") {
    refuse_tokenizer(source, fmt::format("a model of type {:.80}, not BPE", dump_json(type)));
  }
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, key);
    const bool is_blank = value.is_string() && value.get_ref<const std::string&>().empty();
    if (!value.is_null() && !is_blank && value != 0) {
      refuse_tokenizer(source, key);
    }
  }
}

/// llama.cpp orders SentencePiece merges by score alone, so give each token its first merge's
/// place.
void derive_scores(TokenizerDraft& draft) {
  std::unordered_map<std::string, float> score_of_result;
  float score = 0;
  for (std::string result : draft.merges) {
    std::erase(result, ' ');
    score_of_result.try_emplace(std::move(result), score--);
  }
  for (const std::string& spelling : draft.spellings) {
    const auto entry = score_of_result.find(spelling);
    draft.scores.push_back(entry != score_of_result.end() ? entry->second : score);
  }
}

void label_sentencepiece_tokens(const Json& model, std::string_view source, TokenizerDraft& draft) {
  const Json& unknown = member(model, "unk_token");
  for (std::size_t token = 0; token < draft.spellings.size(); ++token) {
    if (parse_byte_token(draft.spellings[token])) {
      if (!flag(model, "byte_fallback")) {
        refuse_tokenizer(source, "byte tokens without byte_fallback");
      }
      draft.types[token] = TokenType::kByte;
    } else if (unknown == draft.spellings[token]) {
      draft.types[token] = TokenType::kUnknown;
    }
  }
}

std::optional<std::string> find_opening_token(const Json& processor) {
  for (const Json& inner : member(processor, "processors")) {
    if (auto token = find_opening_token(inner)) {
      return token;
    }
  }
  const Json& single = member(processor, "single");
  if (single.is_array() && !single.empty() && single[0].contains("SpecialToken")) {
    return member(member(single[0], "SpecialToken"), "id").get<std::string>();
  }
  return std::nullopt;
}

}  // namespace

AddedToken read_added_token(const Json& entry, std::string_view source) {
  AddedToken token{.content = member(entry, "content").get<std::string>(),
                   .is_special = flag(entry, "special"),
                   .strips_left = flag(entry, "lstrip"),
                   .strips_right = flag(entry, "rstrip")};
  if (flag(entry, "single_word")) {
    refuse_tokenizer(source, fmt::format("single_word on the token {:.80}", token.content));
  }
  return token;
}

TokenizerDraft read_tokenizer_json(const std::filesystem::path& path) {
  return with_json_file(path, [source = path.string()](const Json& root) {
    const Json& model = member(root, "model");
    check_model(model, source);
    TokenizerDraft draft;
    recognise_pipeline(root, source, draft);
    read_spellings(member(model, "vocab"), source, draft);
    read_merges(member(model, "merges"), source, draft);
    if (draft.alphabet == Alphabet::kSentencePiece) {
      label_sentencepiece_tokens(model, source, draft);
      derive_scores(draft);
    }
    for (const Json& entry : member(root, "added_tokens")) {
      const Token token = checked_token_id(member(entry, "id").get<std::int64_t>(), source);
      draft.added[token] = read_added_token(entry, source);
    }
    draft.opening_token = find_opening_token(member(root, "post_processor"));
    return draft;
  });
}

TokenizerDraft read_vocabulary_and_merges(const std::filesystem::path& folder,
                                          std::string_view tokenizer_class) {
  // These two files say nothing of how text is cut. That is in the Python class.
  const bool is_qwen2 = tokenizer_class.starts_with("Qwen2Tokenizer");
  if (!is_qwen2 && !tokenizer_class.starts_with("GPT2Tokenizer")) {
    refuse_tokenizer(folder.string(),
                     fmt::format("no tokenizer.json and the class \"{:.80}\"", tokenizer_class));
  }
  TokenizerDraft draft;
  draft.settings.set(tokenizer_key::kPreTokenizer, std::string(is_qwen2 ? "qwen2" : "gpt-2"));
  const std::filesystem::path path = folder / "vocab.json";
  with_json_file(path, [&](const Json& root) { read_spellings(root, path.string(), draft); });
  std::istringstream lines(read_text_file(folder / "merges.txt"));
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && !line.starts_with("#version")) {
      draft.merges.push_back(line);
    }
  }
  return draft;
}

}  // namespace rung
