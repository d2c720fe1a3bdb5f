#include "net/http_parser.h"

// Beast 1.81 asserts that five bytes of the last chunk are there, which is false for an empty
// chunked body that arrives in pieces. The code after the assertion handles that case.
#define BOOST_DISABLE_ASSERTS

#include <cctype>
#include <charconv>

#include <boost/beast/http/basic_parser.hpp>
#include <fmt/core.h>

#include "base/ascii.h"

namespace rung {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using BeastText = boost::beast::string_view;

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

HttpRefusal malformed(std::string_view cause) {
  return {400, "invalid_http", fmt::format("the request is not valid HTTP/1.1: {}", cause)};
}

}  // namespace

class HttpParser::Beast final : public http::basic_parser<true> {
 public:
  explicit Beast(const HttpLimits& limits) : limits_(limits) {
    header_limit(static_cast<std::uint32_t>(limits.max_head_bytes));
    body_limit(limits.max_body_bytes);
  }

  HttpRequest request;

  /// Beast's own limit starts afresh with each piece of a head, so it is given the head whole.
  std::optional<HttpRefusal> parse_head(std::string& input) {
    input.erase(0, input.find_first_not_of("\r\n"));
    if (!input.empty() && std::isalpha(static_cast<unsigned char>(input.front())) == 0) {
      return malformed("it does not start with a method. Use http://, not https://.");
    }
    const std::string_view window = std::string_view(input).substr(0, limits_.max_head_bytes);
    for (std::size_t end = window.find('\n', scanned_bytes_); end != std::string_view::npos;
         end = window.find('\n', end + 1)) {
      const std::string_view head = window.substr(0, end + 1);
      if (!head.ends_with("\r\n")) {
        return malformed("its lines must end in CRLF");
      }
      if (head.ends_with("\r\n\r\n")) {
        error_code error;
        input.erase(0, put(boost::asio::const_buffer(head.data(), head.size()), error));
        return error ? refusal_for(error) : check_head();
      }
    }
    scanned_bytes_ = window.size();
    if (window.size() == limits_.max_head_bytes) {
      return head_too_large();
    }
    return std::nullopt;
  }

  std::optional<HttpRefusal> parse_body(std::string& input) {
    error_code error;
    std::size_t used = 0;
    while (used < input.size() && !is_done() && !error) {
      used += put(boost::asio::const_buffer(input.data() + used, input.size() - used), error);
    }
    input.erase(0, used);
    if (error && error != http::error::need_more) {
      return refusal_for(error);
    }
    // Only a chunk's size line or the trailers are ever left over.
    if (!is_done() && input.size() > limits_.max_head_bytes) {
      return head_too_large();
    }
    return std::nullopt;
  }

 private:
  std::optional<HttpRefusal> check_head() {
    request.wants_keep_alive = keep_alive() && !request.is_http_1_0;
    if (!request.is_http_1_0 && !request.headers.contains("host")) {
      return malformed("it has no Host header");
    }
    // Beast would take the body of any other coding for the next request.
    const auto coding = request.headers.find("transfer-encoding");
    if (coding != request.headers.end() && !boost::beast::iequals(coding->second, "chunked")) {
      return malformed("the only Transfer-Encoding that rung reads is chunked");
    }
    return std::nullopt;
  }

  HttpRefusal head_too_large() const {
    return {431, "headers_too_large",
            fmt::format("the request's headers are over the limit of {}. Send fewer or shorter "
                        "ones; cookies are a common cause.",
                        format_bytes(limits_.max_head_bytes))};
  }

  HttpRefusal refusal_for(const error_code& error) const {
    if (error == http::error::body_limit) {
      return {413, "request_too_large",
              fmt::format("the request body is over the limit of {}. Send a shorter prompt.",
                          format_bytes(limits_.max_body_bytes))};
    }
    return error == http::error::header_limit ? head_too_large() : malformed(error.message());
  }

  void on_request_impl(http::verb /*verb*/, BeastText method, BeastText target, int version,
                       error_code& /*error*/) override {
    request.method = method;
    request.path = percent_decode(target.substr(0, target.find('?')));
    request.is_http_1_0 = version == 10;
  }

  void on_field_impl(http::field /*field*/, BeastText name, BeastText value,
                     error_code& /*error*/) override {
    if (is_header_done()) {
      return;  // a trailer, which must not pass for a header
    }
    const auto [entry, is_new] = request.headers.try_emplace(ascii::lower(name));
    entry->second.append(is_new ? "" : ", ").append(value);
  }

  std::size_t on_body_impl(BeastText bytes, error_code& /*error*/) override {
    request.body.append(bytes);
    return bytes.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*remaining*/, BeastText bytes,
                                 error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int /*status*/, BeastText /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/,
                         error_code& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, BeastText /*extensions*/,
                            error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  const HttpLimits& limits_;
  std::size_t scanned_bytes_ = 0;
};

HttpParser::HttpParser(const HttpLimits& limits) : beast_(std::make_unique<Beast>(limits)) {}

HttpParser::~HttpParser() = default;

std::optional<HttpRefusal> HttpParser::parse(std::string& input) {
  if (!has_head()) {
    if (auto refusal = beast_->parse_head(input); refusal || !has_head()) {
      return refusal;
    }
  }
  return beast_->parse_body(input);
}

bool HttpParser::has_head() const {
  return beast_->is_header_done();
}

bool HttpParser::is_done() const {
  return beast_->is_done();
}

HttpRequest& HttpParser::request() {
  return beast_->request;
}

}  // namespace rung
