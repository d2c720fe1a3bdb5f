// Reads tokenizer.model, a protocol buffer that follows SentencePiece's sentencepiece_model.proto.
#include <bit>

#include "base/error.h"
#include "text/hf/draft.h"

namespace rung {
namespace {

// Field numbers, by message.
enum ModelField { kModelPiece = 1, kModelTrainer = 2, kModelNormalizer = 3 };
enum PieceField { kPieceText = 1, kPieceScore = 2, kPieceType = 3 };
enum TrainerField { kTrainerModelType = 3, kTrainerSpaceIsSuffix = 24 };
enum NormalizerField {
  kNormalizerCharacterMap = 2,
  kNormalizerAddsPrefix = 3,
  kNormalizerRemovesSpaces = 4,
  kNormalizerMarksSpaces = 5,
};
constexpr std::uint64_t kBpeModelType = 2;

struct Field {
  std::uint64_t number = 0;
  std::uint64_t value = 0;  // of a number
  std::string_view bytes;   // of a string or a message
};

class MessageReader {
 public:
  MessageReader(std::string_view message, std::string_view source)
      : rest_(message), source_(source) {}

  std::optional<Field> next() {
    enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
    if (rest_.empty()) {
      return std::nullopt;
    }
    const std::uint64_t tag = take_varint();
    Field field{.number = tag >> 3};
    switch (tag & 7) {
      case kVarint:
        field.value = take_varint();
        break;
      case kFixed64:
        field.value = take_fixed(8);
        break;
      case kSized:
        field.bytes = take(take_varint());
        break;
      case kFixed32:
        field.value = take_fixed(4);
        break;
      default:
        fail_to_parse();
    }
    return field;
  }

  [[noreturn]] void fail_to_parse() const {
    fail(ErrorKind::kBadFile,
         "{} is cut short or is not a SentencePiece model. Download it again, or put the model's "
         "tokenizer.json beside it.",
         source_);
  }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) {
      fail_to_parse();
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t take_byte() { return static_cast<unsigned char>(take(1).front()); }

  std::uint64_t take_fixed(int bytes) {
    std::uint64_t value = 0;
    for (int index = 0; index < bytes; ++index) {
      value |= take_byte() << (8 * index);
    }
    return value;
  }

  std::uint64_t take_varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = take_byte();
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80) {
        return value;
      }
    }
    fail_to_parse();
  }

  std::string_view rest_;
  std::string_view source_;
};

/// As in any protocol buffer, the last copy of a field counts.
Field find_field(std::string_view message, std::uint64_t number, std::uint64_t fallback,
                 std::string_view source) {
  Field found{.value = fallback};
  MessageReader reader(message, source);
  while (const auto field = reader.next()) {
    if (field->number == number) {
      found = *field;
    }
  }
  return found;
}

void append_piece(std::string_view piece, std::string_view source, TokenizerDraft& draft) {
  constexpr auto kFirstType = static_cast<std::uint64_t>(TokenType::kNormal);
  constexpr auto kLastType = static_cast<std::uint64_t>(TokenType::kByte);
  const Token token = checked_token_id(std::ssize(draft.spellings), source);
  const std::string_view text = find_field(piece, kPieceText, 0, source).bytes;
  const std::uint64_t score = find_field(piece, kPieceScore, 0, source).value;
  const std::uint64_t type = find_field(piece, kPieceType, kFirstType, source).value;
  if (text.empty() || type < kFirstType || type > kLastType) {
    fail(ErrorKind::kBadFile, "{} is damaged at token {}. Download it again.", source, token);
  }
  draft.spellings.emplace_back(text);
  draft.scores.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(score)));
  draft.types.push_back(static_cast<TokenType>(type));
}

void check_options(std::string_view trainer, std::string_view normalizer, std::string_view source) {
  if (find_field(trainer, kTrainerModelType, 0, source).value != kBpeModelType) {
    refuse_tokenizer(source, "a Unigram or other model that is not BPE");
  }
  if (find_field(trainer, kTrainerSpaceIsSuffix, 0, source).value != 0) {
    refuse_tokenizer(source, "treat_whitespace_as_suffix");
  }
  if (!find_field(normalizer, kNormalizerCharacterMap, 0, source).bytes.empty()) {
    refuse_tokenizer(source, "a normalization rule other than identity");
  }
  if (find_field(normalizer, kNormalizerRemovesSpaces, 1, source).value != 0) {
    refuse_tokenizer(source, "remove_extra_whitespaces");
  }
  if (find_field(normalizer, kNormalizerMarksSpaces, 1, source).value == 0) {
    refuse_tokenizer(source, "escape_whitespaces turned off");
  }
}

}  // namespace

TokenizerDraft read_sentencepiece_model(std::string_view contents, std::string_view source) {
  TokenizerDraft draft{.alphabet = Alphabet::kSentencePiece, .wants_bos_by_default = true};
  std::string_view trainer;
  std::string_view normalizer;
  MessageReader reader(contents, source);
  while (const auto field = reader.next()) {
    if (field->number == kModelPiece) {
      append_piece(field->bytes, source, draft);
    } else if (field->number == kModelTrainer) {
      trainer = field->bytes;
    } else if (field->number == kModelNormalizer) {
      normalizer = field->bytes;
    }
  }
  // The options come last, so a file cut between two tokens lacks them.
  if (draft.spellings.empty() || trainer.empty() || normalizer.empty()) {
    reader.fail_to_parse();
  }
  check_options(trainer, normalizer, source);
  draft.settings.set(tokenizer_key::kAddSpacePrefix,
                     find_field(normalizer, kNormalizerAddsPrefix, 1, source).value != 0);
  return draft;
}

}  // namespace rung
