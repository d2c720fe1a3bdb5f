// From the way a vocabulary spells a token to the bytes that the token stands for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rung {

enum class Alphabet {
  kByteLevel,      // GPT-2's: one printable character for each byte, such as Ġ for a space
  kSentencePiece,  // the text itself, with ▁ for a space
};

inline constexpr std::string_view kSpaceMark = "▁";

/// Appends the bytes. Returns false, and appends nothing, if no text is spelt this way.
bool append_spelt_bytes(Alphabet alphabet, std::string_view spelling, std::string& bytes);

/// Appends `text` with a space for each ▁.
void append_without_space_marks(std::string_view text, std::string& bytes);

/// The byte of a SentencePiece byte token such as <0x0A>.
std::optional<char> parse_byte_token(std::string_view spelling);

/// Whether an added token has the shape that chat formats keep for their markers, as <|user|> has.
bool has_control_shape(std::string_view spelling);

}  // namespace rung
