// The requests and responses of the HTTP server, and its limits.
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/units.h"

namespace rung {

struct HttpLimits {
  std::size_t max_head_bytes = 32 * kKiB;
  std::size_t max_body_bytes = 32 * kMiB;
  /// For the bodies of all requests together. Small bodies do not count.
  std::size_t max_held_body_bytes = 256 * kMiB;
  /// A stream is dropped when its client is this far behind.
  std::size_t max_unsent_bytes = 4 * kMiB;
  /// A head must arrive within this time, and a body may pause or fall behind for as long.
  std::chrono::milliseconds read_timeout = std::chrono::seconds(10);
  std::size_t min_body_bytes_per_second = 8 * kKiB;
  std::chrono::milliseconds write_timeout = std::chrono::seconds(60);
  /// Longer than clients and proxies keep an idle connection, so that they close it first.
  std::chrono::milliseconds idle_timeout = std::chrono::seconds(120);
  /// How long a stream stays silent before it sends its keep-alive.
  std::chrono::milliseconds keep_alive_interval = std::chrono::seconds(15);
};

struct HttpRequest {
  std::string method;
  /// Percent-decoded, and without the query.
  std::string path;
  /// Names are in lower case, and the values of a repeated header are joined by commas.
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;
  bool is_http_1_0 = false;
  bool wants_keep_alive = false;
  /// Counts the body against HttpLimits::max_held_body_bytes for as long as the request lives.
  std::shared_ptr<void> body_charge;

  /// Empty if there is no such header.
  std::string_view header(std::string_view lower_case_name) const;
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse {
  int status = 200;
  HttpHeaders headers;
  std::string body;
};

/// Why the server turned a request away before any handler saw it.
struct HttpRefusal {
  int status = 400;
  std::string code;
  std::string message;
};

/// The status line, the headers and the empty line. Bytes that a header cannot hold are
/// percent-encoded.
std::string format_response_head(int status, const HttpHeaders& headers);

}  // namespace rung
