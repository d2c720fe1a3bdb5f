// Reads one HTTP/1.1 request from bytes as they arrive. It knows no sockets.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "net/http_message.h"

namespace rung {

class HttpParser {
 public:
  /// `limits` must outlive the parser.
  explicit HttpParser(const HttpLimits& limits);
  ~HttpParser();

  /// Removes what it has used from the front of `input`. Append to the rest and call again, until
  /// the request is done or refused. What remains then belongs to the next request.
  std::optional<HttpRefusal> parse(std::string& input);

  bool has_head() const;
  bool is_done() const;

  /// As much as has been read.
  HttpRequest& request();

 private:
  class Beast;
  std::unique_ptr<Beast> beast_;
};

}  // namespace rung
