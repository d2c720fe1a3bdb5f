// Cuts text into words with a pre-tokenizer's patterns.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "text/tokenizer/pre_tokenizers.h"

namespace rung {

/// Safe to use from several threads at once.
class WordSplitter {
 public:
  using Visit = std::function<void(std::string_view word)>;

  explicit WordSplitter(const PreTokenizer& pre_tokenizer);
  ~WordSplitter();

  /// The words, joined, are `text`. Each invalid UTF-8 sequence is a word of its own.
  void split(std::string_view text, const Visit& visit) const;

 private:
  class Pattern;
  struct Search;

  void split_from_step(std::size_t step, std::string_view text, Search& search) const;

  std::vector<Pattern> patterns_;
};

}  // namespace rung
