// Any body is either refused as the caller's mistake, or gives a call whose reply can be written.
#include <cstdint>

#include "api/openai_request.h"
#include "base/utf8.h"

namespace rung {
namespace {

void try_decoder(Call (*decode)(std::string_view), std::string_view body) {
  Call call;
  try {
    call = decode(body);
  } catch (const Error& error) {
    const int status = to_wire_error(error).status;
    RUNG_CHECK(status == 400 || status == 413);
    return;
  }
  const int last_choice =
      call.request.choices * static_cast<int>(call.further_prompts.size() + 1) - 1;
  const Receipt receipt = {.ignored = call.request.ignored};
  std::string stream;
  for (const Event& event :
       std::initializer_list<Event>{Accepted{}, TextDelta{last_choice, "a", {{.chosen = {"a"}}}},
                                    ChoiceFinished{last_choice}, Completed{.receipt = receipt}}) {
    stream += call.encoder->encode_event(event);
  }
  RUNG_CHECK(find_invalid_utf8(stream) == std::string::npos);
}

}  // namespace
}  // namespace rung

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  rung::try_decoder(rung::decode_chat_call, body);
  rung::try_decoder(rung::decode_completion_call, body);
  return 0;
}
