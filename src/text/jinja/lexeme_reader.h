// The parser's place in a template, and its limit on nesting.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/lexer.h"

namespace rung::jinja {

class LexemeReader {
 public:
  explicit LexemeReader(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();

  /// `word` is a name or a symbol.
  bool is_at(std::string_view word, std::size_t ahead = 0) const;
  bool take(std::string_view word);
  void expect(std::string_view word);

  bool is_at(Lexeme::Kind kind) const { return peek().kind == kind; }
  const std::string& expect_name();
  void expect_close();

  [[noreturn]] void fail(std::string_view reason) const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  /// Held by each rule that can recurse.
  class Level {
   public:
    explicit Level(LexemeReader& reader);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --reader_.depth_; }

   private:
    LexemeReader& reader_;
  };

 private:
  std::vector<Lexeme> lexemes_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace rung::jinja
