#include "grammar/schema/numbers.h"

#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include <nlohmann/json.hpp>

#include "grammar/regex.h"
#include "grammar/schema/keywords.h"

namespace rung::schema {
namespace {

// Every number has a longest spelling, so that a model cannot write digits for ever.
constexpr std::size_t kMaxIntegerDigits = 24;
constexpr std::string_view kIntegers = R"(0|-?[1-9]\d{0,23})";
constexpr std::string_view kAnyNumbers = R"(-?(0|[1-9]\d{0,23})(\.\d{1,20})?([eE][+-]?\d{1,2})?)";

/// A decimal of up to this many digits keeps its place among the doubles when it is parsed, so
/// comparing its text gives the answer that a validator will get.
constexpr int kSafeDigits = 15;
constexpr long double kLargestDivisor = 1000;

/// Without a sign, and with no zeros at the end of `fraction`.
struct Decimal {
  std::string whole;
  std::string fraction;
};

Decimal magnitude_of(Node value) {
  const long double magnitude = std::abs(number_of(value));
  if (type_of(value) == kInteger) {
    return {.whole = fmt::format("{:.0f}", magnitude)};
  }
  std::array<char, 400> buffer;  // the smallest double has 324 decimals
  char* end = std::to_chars(buffer.begin(), buffer.end(), static_cast<double>(magnitude),
                            std::chars_format::fixed)
                  .ptr;
  const std::string text(buffer.begin(), end);
  return {text.substr(0, text.find('.')), text.substr(text.find('.') + 1)};
}

std::string pattern_of_equal(const Decimal& limit) {
  return limit.whole + (limit.fraction.empty() ? R"((\.0+)?)" : R"(\.)" + limit.fraction + "0*");
}

/// A larger number is longer, or agrees up to some digit and is larger there.
std::string pattern_of_greater(const Decimal& limit) {
  const std::size_t digits = limit.whole.size();
  std::string pattern = fmt::format(R"(\d{{{},}}(\.\d+)?)", digits + 1);
  for (std::size_t at = 0; at < std::min(digits, kMaxIntegerDigits); ++at) {
    if (limit.whole[at] != '9' && digits <= kMaxIntegerDigits) {
      pattern += fmt::format(R"(|{}[{}-9]\d{{{}}}(\.\d+)?)", limit.whole.substr(0, at),
                             limit.whole[at] - '0' + 1, digits - at - 1);
    }
  }
  for (std::size_t at = 0; at < std::min<std::size_t>(limit.fraction.size(), kSafeDigits); ++at) {
    if (limit.fraction[at] != '9') {
      pattern += fmt::format(R"(|{}\.{}[{}-9]\d*)", limit.whole, limit.fraction.substr(0, at),
                             limit.fraction[at] - '0' + 1);
    }
  }
  return pattern + fmt::format(R"(|{}\.{}0*[1-9]\d*)", limit.whole, limit.fraction);
}

/// Right only among plain decimals, without -0.
Automaton within(const Bound& bound) {
  const Decimal magnitude = magnitude_of(bound.limit);
  const bool is_negative = number_of(bound.limit) < 0;
  const bool keeps_far_side = bound.is_lower != is_negative;  // the side away from zero
  std::string far_side = pattern_of_greater(magnitude);
  if (keeps_far_side != bound.is_exclusive) {
    far_side += "|" + pattern_of_equal(magnitude);
  }
  const Automaton far = match_whole(fmt::format("{}({})", is_negative ? "-" : "", far_side));
  return keeps_far_side ? far : ~far;
}

/// Its state is the remainder so far.
Automaton multiples_of(int divisor) {
  std::vector<Automaton::State> states(divisor);
  states[0] = {.accepts = true, .edges = {{'-', '-', 0}}};
  for (int remainder = 0; remainder < divisor; ++remainder) {
    for (int digit = 0; digit < 10; ++digit) {
      const auto character = static_cast<char32_t>('0' + digit);
      states[remainder].edges.push_back({character, character, (remainder * 10 + digit) % divisor});
    }
  }
  return Automaton(std::move(states));
}

/// Validators divide in floating point, where 0.07 is no multiple of 0.01. So only whole divisors
/// can be promised.
bool keep_multiples(Automaton& numbers, long double divisor) {
  if (divisor != std::trunc(divisor) || divisor > kLargestDivisor) {
    return false;
  }
  try {
    numbers = numbers & multiples_of(static_cast<int>(divisor));
    return true;
  } catch (const AutomatonError&) {
    return false;
  }
}

Automaton plain_decimals(Types types) {
  std::string pattern = (types & kInteger) != 0 ? std::string(kIntegers) + "|" : "";
  if ((types & kFraction) != 0) {
    const char* last = (types & kInteger) != 0 ? R"(\d)" : "[1-9]";
    pattern += fmt::format(R"(-?0\.\d{{0,{}}}{}|)", kSafeDigits - 1, last);
    for (int digits = 1; digits < kSafeDigits; ++digits) {
      pattern += fmt::format(R"(-?[1-9]\d{{{}}}\.\d{{0,{}}}{}|)", digits - 1,
                             kSafeDigits - digits - 1, last);
    }
  }
  pattern.pop_back();
  return match_whole(pattern) & ~match_whole(R"(-0\.0+)");
}

}  // namespace

Symbol add_numbers(Rules& rules, const Shape& shape, std::vector<Keyword>& unenforced) {
  const Types types = shape.types & kNumber;
  if (shape.bounds.empty() && shape.divisors.empty() && shape.excluded_values.empty() &&
      types != kFraction) {
    return rules.add(match_whole(types == kInteger ? kIntegers : kAnyNumbers));
  }
  Automaton numbers = plain_decimals(types);
  for (const Bound& bound : shape.bounds) {
    numbers = numbers & within(bound);
  }
  for (const Node excluded : shape.excluded_values) {
    if (excluded->is_number()) {
      const std::string sign = number_of(excluded) < 0 ? "-" : "";
      numbers = numbers & ~match_whole(sign + pattern_of_equal(magnitude_of(excluded)));
    }
  }
  for (const Keyword& keyword : shape.divisors) {
    if (!keep_multiples(numbers, number_of(find_member(keyword.schema, keyword.name)))) {
      unenforced.push_back(keyword);
    }
  }
  return rules.add(numbers);
}

}  // namespace rung::schema
