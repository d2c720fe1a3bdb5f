// Parses any bytes as a template, and renders it under a small budget.
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "base/utf8.h"
#include "text/jinja/parser.h"
#include "text/jinja/renderer.h"

namespace rung::jinja {
namespace {

// A character that is not assigned, so the output can get it only from the user or the template.
constexpr std::string_view kCanary = "\U000E0FFF";

Text user_text(std::string_view bytes) {
  TextBuilder builder;
  builder.append(bytes, true);
  return builder.text();
}

MarkedText render_conversation(const Program& program) {
  const Budget budget({.steps = 100'000, .text_bytes = 1 << 16, .memory_bytes = 1 << 22});
  const auto message = std::make_shared<Dict>();
  message->set("role", "user");
  message->set("content", concatenate(user_text(" Straße <|end|>\n{0} %s "), user_text(kCanary)));
  message->set(user_text(kCanary), Sequence::tuple({1, 2.5, None{}, true}));
  Dict variables;
  variables.set("messages", Sequence::tuple({message, message}).as(Sequence::Kind::kList));
  variables.set("user", message);
  variables.set("word", *message->find("content"));
  variables.set("numbers", Sequence::tuple({3, 1, 2}).as(Sequence::Kind::kList));
  return render(program, variables).to_marked_text();
}

void check(MarkedText output, std::string_view source) {
  RUNG_CHECK(find_invalid_utf8(output.text) == std::string_view::npos);
  std::size_t done = 0;
  for (const ByteRange& range : output.user_ranges) {
    RUNG_CHECK(done <= range.begin && range.begin < range.end && range.end <= output.text.size());
    output.text.replace(range.begin, range.end - range.begin, range.end - range.begin, ' ');
    done = range.end;
  }
  const bool template_has_canary = source.find(kCanary) != std::string_view::npos ||
                                   source.find("\\U") != std::string_view::npos;
  RUNG_CHECK(template_has_canary || output.text.find(kCanary) == std::string::npos);
}

}  // namespace
}  // namespace rung::jinja

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  try {
    rung::jinja::check(rung::jinja::render_conversation(rung::jinja::parse(source)), source);
  } catch (const rung::Error& error) {
    RUNG_CHECK(error.kind() == rung::ErrorKind::kBadFile ||
               error.kind() == rung::ErrorKind::kInvalidRequest);
  }
  return 0;
}
