// Lets a test in Python try schemas on a real vocabulary, without the cost of a model.
//
// Usage: grammar_driver MODEL.gguf. Each line of standard input is a case, and gets a line back:
//   {"schema": ..., "texts": ["..."], "samples": 3}
//   {"unenforced": [...], "accepted": [true], "samples": ["..."], ...} or {"error": "..."}
// A sample is drawn at random from the tokens that the masks allow. It is null if it did not end.
#include <algorithm>
#include <bit>
#include <cstdio>
#include <ctime>
#include <iostream>
#include <random>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/utf8.h"
#include "grammar/json_schema.h"
#include "grammar/matcher.h"
#include "local/answer_constraint.h"
#include "text/tokenizer.h"
#include "weights/gguf.h"

namespace rung {
namespace {

constexpr int kMaxTokens = 2000;

double cpu_seconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

class Driver {
 public:
  explicit Driver(const Metadata& metadata)
      : tokenizer_(metadata),
        vocabulary_(make_grammar_vocabulary(tokenizer_, tokenizer_.size())),
        mask_(vocabulary_.mask_size()) {
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      const std::string_view bytes = tokenizer_.bytes_of(token);
      if (bytes.size() == 1 || bytes.find_first_of("\"\\[]{},") != std::string_view::npos) {
        awkward_.push_back(token);
      }
      if (bytes == "\"" || bytes == "]" || bytes == "}" || bytes == ",") {
        closers_.push_back(token);
      }
    }
  }

  OrderedJson run(const OrderedJson& test) {
    OrderedJson result;
    const auto unenforced = std::make_shared<std::vector<UnenforcedKeyword>>();
    const double start = cpu_seconds();
    const Grammar grammar(vocabulary_,
                          [unenforced, schema = dump_json(test["schema"])](Rules& rules) {
                            SchemaRules added = add_json_value(rules, schema);
                            *unenforced = added.unenforced;
                            return added.root;
                          });
    result["compile_seconds"] = cpu_seconds() - start;
    result["unenforced"] = result["accepted"] = result["samples"] = OrderedJson::array();
    for (const UnenforcedKeyword& each : *unenforced) {
      result["unenforced"].push_back(each.keyword);
    }
    masks_ = 0;
    mask_seconds_ = 0;
    for (const std::string text : test.value("texts", OrderedJson::array())) {
      result["accepted"].push_back(follows_masks(Matcher(grammar), text));
    }
    for (int seed = 0; seed < test.value("samples", 0); ++seed) {
      result["samples"].push_back(sample(Matcher(grammar), seed));
    }
    result["masks"] = masks_;
    result["mask_seconds"] = mask_seconds_;
    return result;
  }

 private:
  bool is_allowed(Token token) const { return ((mask_[token / 32] >> (token % 32)) & 1) != 0; }

  void fill_mask(Matcher& matcher) {
    const double start = cpu_seconds();
    matcher.fill_mask(mask_);
    mask_seconds_ += cpu_seconds() - start;
    ++masks_;
  }

  void accept(Matcher& matcher, Token token) const {
    if (!matcher.accept(tokenizer_.bytes_of(token))) {
      fail(ErrorKind::kUnsupported, "the mask allowed token {}, but the matcher did not", token);
    }
  }

  bool follows_masks(Matcher matcher, const std::string& text) {
    for (const Token token : tokenizer_.encode(MarkedText{text, {{0, text.size()}}})) {
      fill_mask(matcher);
      if (!is_allowed(token)) {
        return false;
      }
      accept(matcher, token);
    }
    fill_mask(matcher);
    return is_allowed(tokenizer_.end_tokens().front());
  }

  /// Favours the tokens that end things, so that an answer ends, and those that cross from one part
  /// of JSON into the next, where a fault is likeliest.
  Token draw(std::mt19937& random, int step) const {
    const bool wants_to_close = random() % 400 < 60U + step;
    std::vector<Token> allowed;
    if (wants_to_close || random() % 2 == 0) {
      std::ranges::copy_if(wants_to_close ? closers_ : awkward_, std::back_inserter(allowed),
                           [this](Token token) { return is_allowed(token); });
    }
    if (!allowed.empty()) {
      return allowed[random() % allowed.size()];
    }
    std::size_t count = 0;
    for (const std::uint32_t word : mask_) {
      count += std::popcount(word);
    }
    if (count == 0) {
      fail(ErrorKind::kUnsupported, "the mask allows nothing");
    }
    Token token = -1;
    for (std::size_t left = random() % count + 1; left > 0;) {
      left -= is_allowed(++token) ? 1 : 0;
    }
    return token;
  }

  OrderedJson sample(Matcher matcher, int seed) {
    std::mt19937 random(seed);
    std::string text;
    for (int step = 0; step < kMaxTokens; ++step) {
      fill_mask(matcher);
      const Token token = draw(random, step);
      if (std::ranges::count(tokenizer_.end_tokens(), token) > 0) {
        if (find_invalid_utf8(text) != std::string::npos) {
          fail(ErrorKind::kUnsupported, "a sample is not UTF-8");
        }
        return text;
      }
      accept(matcher, token);
      text += tokenizer_.bytes_of(token);
    }
    return nullptr;
  }

  Tokenizer tokenizer_;
  GrammarVocabulary vocabulary_;
  std::vector<std::uint32_t> mask_;
  std::vector<Token> awkward_;
  std::vector<Token> closers_;
  int masks_ = 0;
  double mask_seconds_ = 0;
};

}  // namespace
}  // namespace rung

int main(int count, char** arguments) {
  using namespace rung;
  RUNG_CHECK(count == 2);
  Driver driver(GgufFile(arguments[1]).metadata());
  for (std::string line; std::getline(std::cin, line);) {
    OrderedJson result;
    try {
      result = driver.run(parse_ordered_json(line, "the case", ErrorKind::kUsage));
    } catch (const Error& error) {
      result[error.kind() == ErrorKind::kInvalidRequest ? "error" : "fault"] = error.what();
    }
    std::puts(dump_json(result).c_str());
  }
}
