#include "grammar/character_set.h"

#include <utf8proc.h>

#include <algorithm>

namespace rung {
namespace {

constexpr CharacterRange kSurrogates = {0xD800, 0xDFFF};

struct CategoryRun {
  CharacterRange range;
  std::string_view category;
};

std::vector<CategoryRun> list_categories() {
  std::vector<CategoryRun> runs;
  for (char32_t character = 0; character <= kLastCodePoint; ++character) {
    const char* category = utf8proc_category_string(static_cast<utf8proc_int32_t>(character));
    if (runs.empty() || runs.back().category.data() != category) {
      runs.push_back({{character, character}, category});
    }
    runs.back().range.last = character;
  }
  return runs;
}

}  // namespace

CharacterSet::CharacterSet(std::initializer_list<CharacterRange> ranges)
    : CharacterSet(std::vector(ranges)) {}

CharacterSet::CharacterSet(std::vector<CharacterRange> ranges) {
  std::ranges::sort(ranges, {}, &CharacterRange::first);
  const auto append = [this](char32_t first, char32_t last) {
    if (first > last) {
      return;
    }
    if (!ranges_.empty() && first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, last);
    } else {
      ranges_.push_back({first, last});
    }
  };
  for (const auto [first, last] : ranges) {
    append(first, std::min<char32_t>(last, kSurrogates.first - 1));
  }
  for (const auto [first, last] : ranges) {
    append(std::max<char32_t>(first, kSurrogates.last + 1), std::min(last, kLastCodePoint));
  }
}

CharacterSet CharacterSet::of(std::string_view ascii) {
  std::vector<CharacterRange> ranges;
  for (const char32_t character : ascii) {
    ranges.push_back({character, character});
  }
  return CharacterSet(std::move(ranges));
}

CharacterSet CharacterSet::of_category(std::string_view name) {
  static const std::vector<CategoryRun> runs = list_categories();
  std::vector<CharacterRange> ranges;
  for (const CategoryRun& run : runs) {
    if (!name.empty() && run.category.starts_with(name)) {
      ranges.push_back(run.range);
    }
  }
  return CharacterSet(std::move(ranges));
}

CharacterSet CharacterSet::operator|(const CharacterSet& other) const {
  std::vector<CharacterRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(both));
}

CharacterSet CharacterSet::operator~() const {
  std::vector<CharacterRange> gaps;
  char32_t next = 0;
  for (const auto [first, last] : ranges_) {
    if (first > next) {
      gaps.push_back({next, first - 1});
    }
    next = last + 1;
  }
  gaps.push_back({next, kLastCodePoint});
  return CharacterSet(std::move(gaps));
}

bool CharacterSet::contains(char32_t character) const {
  const auto found = std::ranges::lower_bound(ranges_, character, {}, &CharacterRange::last);
  return found != ranges_.end() && found->first <= character;
}

}  // namespace rung
