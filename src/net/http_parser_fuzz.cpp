// Any bytes give the same request, or none, however they are cut into reads.
#include <cstdint>

#include "base/error.h"
#include "net/http_parser.h"

namespace rung {
namespace {

/// The request, if the bytes hold a whole one that is accepted.
std::optional<HttpRequest> read_in_pieces(std::string_view bytes, std::size_t piece_size) {
  const HttpLimits limits = {.max_body_bytes = 256};
  HttpParser parser(limits);
  std::string input;
  for (std::size_t at = 0; at < bytes.size() && !parser.is_done(); at += piece_size) {
    input += bytes.substr(at, piece_size);
    if (parser.parse(input)) {
      return std::nullopt;
    }
    RUNG_CHECK(parser.request().body.size() <= limits.max_body_bytes);
  }
  return parser.is_done() ? std::optional(parser.request()) : std::nullopt;
}

}  // namespace
}  // namespace rung

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const auto whole = rung::read_in_pieces(bytes, size);
  const auto cut = rung::read_in_pieces(bytes, size % 7 + 1);
  RUNG_CHECK(whole.has_value() == cut.has_value());
  RUNG_CHECK(!whole || (whole->path == cut->path && whole->headers == cut->headers &&
                        whole->body == cut->body));
  return 0;
}
