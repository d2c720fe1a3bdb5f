// A set of Unicode characters, as ranges.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

namespace rung {

inline constexpr char32_t kLastCodePoint = 0x10FFFF;

struct CharacterRange {
  char32_t first = 0;
  char32_t last = 0;
};

/// Never holds a surrogate, since UTF-8 cannot spell one.
class CharacterSet {
 public:
  CharacterSet() = default;
  CharacterSet(std::initializer_list<CharacterRange> ranges);
  explicit CharacterSet(std::vector<CharacterRange> ranges);

  static CharacterSet all() { return {{0, kLastCodePoint}}; }
  static CharacterSet of(std::string_view ascii);

  /// A general category of Unicode, such as `L` or `Nd`. Empty if there is no such category.
  static CharacterSet of_category(std::string_view name);

  CharacterSet operator|(const CharacterSet& other) const;
  CharacterSet operator&(const CharacterSet& other) const { return ~(~*this | ~other); }
  CharacterSet operator~() const;

  bool contains(char32_t character) const;
  bool is_empty() const { return ranges_.empty(); }

  /// In order, and not touching.
  const std::vector<CharacterRange>& ranges() const { return ranges_; }

 private:
  std::vector<CharacterRange> ranges_;
};

}  // namespace rung
