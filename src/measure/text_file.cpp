#include "measure/text_file.h"

namespace rung {

std::vector<Token> tokenize_as_data(const Tokenizer& tokenizer, std::string text) {
  MarkedText marked = {.text = std::move(text)};
  if (!marked.text.empty()) {
    marked.user_ranges.push_back({0, marked.text.size()});
  }
  return tokenizer.encode(marked);
}

}  // namespace rung
