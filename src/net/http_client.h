// A blocking HTTP client that streams bodies, over libcurl.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace rung {

/// No answer came, or the answer broke off. An HTTP status is never this error.
class TransportError : public Error {
 public:
  TransportError(const std::string& message, bool is_transient)
      : Error(ErrorKind::kNetwork, message), is_transient_(is_transient) {}

  /// Whether the same request may well succeed a moment later.
  bool is_transient() const { return is_transient_; }

 private:
  bool is_transient_;
};

/// Keeps its connections open between requests. Use it from one thread at a time.
/// It honours the proxy variables, and SSL_CERT_FILE, CURL_CA_BUNDLE, REQUESTS_CA_BUNDLE and
/// SSL_CERT_DIR. Its messages hold no token, password or query string.
class HttpClient {
 public:
  struct Request {
    enum class Method { kGet, kHead };

    Method method = Method::kGet;
    std::string url;
    std::vector<std::pair<std::string, std::string>> headers;
    /// Sent only to the scheme, host and port of `url`, wherever redirects lead.
    std::string bearer_token;
    bool follow_redirects = true;
    /// How long a connection may take to open, and how long it may then stay silent.
    std::chrono::milliseconds stall_timeout = std::chrono::seconds(30);
  };

  struct Response {
    int status = 0;
    /// The address that answered, after any redirects.
    std::string url;
    /// Names are in lower case, and the values of a repeated header are joined by commas.
    std::map<std::string, std::string, std::less<>> headers;

    /// Empty if there is no such header.
    std::string header(std::string_view lower_case_name) const;
    /// The wait that Retry-After asks for, given in seconds or as a date.
    std::optional<std::chrono::seconds> retry_after() const;
  };

  /// Gets each piece of the body, whatever the status. It may throw, which ends the request.
  using BodySink = std::function<void(const Response& response, std::string_view piece)>;

  HttpClient();

  /// Throws TransportError, or what `sink` throws.
  Response send(const Request& request, const BodySink& sink);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// "https://example.com:443", or empty if `url` is not an HTTP or HTTPS address.
std::string url_origin(const std::string& url);

/// The address that `reference` means when it is found at `base`, or empty if it means none.
std::string resolve_url(const std::string& base, const std::string& reference);

/// `url` without its user name, password and query, which may be secret.
std::string printable_url(const std::string& url);

/// Percent-encodes all but unreserved characters and slashes.
std::string escape_url_path(std::string_view path);

}  // namespace rung
