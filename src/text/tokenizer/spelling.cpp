#include "text/tokenizer/spelling.h"

#include <array>
#include <charconv>
#include <cstdint>

namespace rung {
namespace {

constexpr std::size_t kByteLevelCodePoints = 256 + 68;

/// Printable Latin-1 stands for itself. The other 68 bytes follow in order from U+0100.
constexpr auto kByteOfCodePoint = [] {
  std::array<std::int16_t, kByteLevelCodePoints> table{};
  table.fill(-1);
  std::size_t next_stand_in = 256;
  for (std::int16_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table[is_printable ? byte : next_stand_in++] = byte;
  }
  return table;
}();

bool append_byte_level(std::string_view spelling, std::string& bytes) {
  const std::size_t old_size = bytes.size();
  for (std::size_t index = 0; index < spelling.size(); ++index) {
    std::size_t code_point = static_cast<unsigned char>(spelling[index]);
    if (code_point >= 0x80) {
      const bool has_two_bytes = (code_point & 0xE0) == 0xC0 && index + 1 < spelling.size();
      code_point = has_two_bytes ? (code_point & 0x1F) << 6 | (spelling[++index] & 0x3F)
                                 : kByteLevelCodePoints;
    }
    if (code_point >= kByteLevelCodePoints || kByteOfCodePoint[code_point] < 0) {
      bytes.resize(old_size);
      return false;
    }
    bytes.push_back(static_cast<char>(kByteOfCodePoint[code_point]));
  }
  return true;
}

}  // namespace

bool append_spelt_bytes(Alphabet alphabet, std::string_view spelling, std::string& bytes) {
  if (alphabet == Alphabet::kByteLevel) {
    return append_byte_level(spelling, bytes);
  }
  if (spelling.find(' ') != std::string_view::npos) {
    return false;
  }
  append_without_space_marks(spelling, bytes);
  return true;
}

void append_without_space_marks(std::string_view text, std::string& bytes) {
  for (std::size_t mark = text.find(kSpaceMark); mark != std::string_view::npos;
       mark = text.find(kSpaceMark)) {
    bytes.append(text.substr(0, mark)).push_back(' ');
    text.remove_prefix(mark + kSpaceMark.size());
  }
  bytes.append(text);
}

std::optional<char> parse_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling.back() != '>') {
    return std::nullopt;
  }
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

bool has_control_shape(std::string_view spelling) {
  return (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
         (spelling.starts_with("<｜") && spelling.ends_with("｜>"));
}

}  // namespace rung
