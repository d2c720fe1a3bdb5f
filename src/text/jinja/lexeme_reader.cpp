#include "text/jinja/lexeme_reader.h"

#include <algorithm>

#include "text/jinja/print.h"

namespace rung::jinja {
namespace {

// Python itself gives up on a template at about this depth.
constexpr int kMaxNesting = 100;

}  // namespace

const Lexeme& LexemeReader::peek(std::size_t ahead) const {
  return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& LexemeReader::next() {
  const Lexeme& lexeme = peek();
  ++position_;
  return lexeme;
}

bool LexemeReader::is_at(std::string_view word, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) &&
         lexeme.text == word;
}

bool LexemeReader::take(std::string_view word) {
  const bool found = is_at(word);
  position_ += found ? 1 : 0;
  return found;
}

void LexemeReader::expect(std::string_view word) {
  if (!take(word)) {
    fail_expecting(quote(word));
  }
}

const std::string& LexemeReader::expect_name() {
  if (!is_at(Lexeme::Kind::kName)) {
    fail_expecting("a name");
  }
  return next().text;
}

void LexemeReader::expect_close() {
  if (!is_at(Lexeme::Kind::kClose)) {
    fail_expecting("the end of the tag");
  }
  next();
}

void LexemeReader::fail(std::string_view reason) const {
  fail_to_parse(peek().line, reason);
}

void LexemeReader::fail_expecting(std::string_view expected) const {
  fail(fmt::format("expected {}, but found {}", expected,
                   is_at(Lexeme::Kind::kEnd) ? "the end of the template" : quote(peek().text)));
}

LexemeReader::Level::Level(LexemeReader& reader) : reader_(reader) {
  if (reader.depth_ == kMaxNesting) {
    reader.fail(fmt::format("it is nested more than {} deep", kMaxNesting));
  }
  ++reader.depth_;
}

}  // namespace rung::jinja
