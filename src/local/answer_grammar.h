// Compiles what a request asks of its answer, a format or tool calls or both, into one grammar.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "chat/request.h"
#include "grammar/matcher.h"
#include "local/answer_layout.h"

namespace rung {

/// The answer is text in the format, or else calls of the tools.
struct AnswerDemands {
  std::optional<OutputFormat> format;
  std::vector<Tool> tools;
  const CallForm* call_form = nullptr;
  bool allows_parallel_calls = true;
};

struct AnswerGrammar {
  Grammar grammar;
  std::shared_ptr<const CallableTools> tools;
  /// Schema keywords, for the receipt.
  std::vector<std::string> unenforced;
};

/// Keeps the grammars that were used last, and the refusals too, so that a retry costs nothing.
/// Safe to use from several threads at once; a slow compile holds up only its own caller.
class AnswerGrammars {
 public:
  explicit AnswerGrammars(GrammarVocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}

  const GrammarVocabulary& vocabulary() const { return vocabulary_; }

  /// Throws kInvalidRequest or kUnsupported, naming the request's field.
  AnswerGrammar compile(const AnswerDemands& demands);

 private:
  struct Entry {
    std::string key;
    std::optional<AnswerGrammar> grammar;
    std::optional<Error> refusal;
  };

  std::optional<AnswerGrammar> find(const std::string& key);
  void keep(Entry entry);

  GrammarVocabulary vocabulary_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the last used first
};

}  // namespace rung
