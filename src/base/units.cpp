#include "base/units.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include <fmt/core.h>

namespace rung {
namespace {

std::optional<double> bytes_per_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") {
    return 1;
  }
  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  const bool is_binary = rest.empty() || rest == "i" || rest == "ib";
  if (prefix == std::string_view::npos || (!is_binary && rest != "b")) {
    return std::nullopt;
  }
  return std::pow(is_binary ? 1024.0 : 1000.0, static_cast<double>(prefix + 1));
}

}  // namespace

std::string format_count(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(end - 3, ",");
  }
  return digits;
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < kKiB) {
    return fmt::format("{} B", bytes);
  }
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / kKiB;
  std::size_t unit = 0;
  while (value >= kKiB && unit + 1 < kUnits.size()) {
    value /= kKiB;
    ++unit;
  }
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  while (text.starts_with(' ')) {
    text.remove_prefix(1);
  }
  double number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (parsed.ec != std::errc()) {
    return std::nullopt;
  }
  std::string unit;
  for (const char letter : std::string_view(parsed.ptr, end)) {
    if (letter != ' ') {
      unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
  }
  const std::optional<double> factor = bytes_per_unit(unit);
  constexpr double kLargest = 0x1p63;
  if (!factor || !(number >= 0 && number * *factor < kLargest)) {
    return std::nullopt;
  }
  return std::llround(number * *factor);
}

}  // namespace rung
