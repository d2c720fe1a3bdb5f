// Reads any bytes as tokenizer.model, and tokenizes them with whatever vocabulary they hold.
#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "text/hf/draft.h"
#include "text/tokenizer.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    const rung::TokenizerDraft draft = rung::read_sentencepiece_model(input, "input");
    rung::Metadata metadata = draft.settings;
    rung::write_vocabulary(draft, metadata);
    const rung::Tokenizer tokenizer(metadata);
    for (const rung::Token token : tokenizer.encode(input)) {
      RUNG_CHECK(token >= 0 && token < tokenizer.size());
    }
  } catch (const rung::Error&) {
    return 0;
  }
  return 0;
}
