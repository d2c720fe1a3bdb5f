// Transfers are tested end to end, against a scripted server, in tests/hub.
#include "net/http_client.h"

#include <gtest/gtest.h>

namespace rung {
namespace {

using namespace std::chrono_literals;

TEST(Url, OriginIsSchemeHostAndPort) {
  EXPECT_EQ(url_origin("HTTPS://me:secret@Example.COM/a?b"), "https://example.com:443");
  EXPECT_EQ(url_origin("http://example.com"), "http://example.com:80");
  EXPECT_EQ(url_origin("https://example.com@example.org/"), "https://example.org:443");
  EXPECT_EQ(url_origin("http://[::1]:8150/"), "http://[::1]:8150");
  EXPECT_EQ(url_origin("ftp://example.com/"), "");
  EXPECT_EQ(url_origin("example.com"), "");
}

TEST(Url, ReferencesResolveAsInRfc3986) {
  const std::string base = "http://a/b/c/d;p?q";
  EXPECT_EQ(resolve_url(base, "g"), "http://a/b/c/g");
  EXPECT_EQ(resolve_url(base, "/g"), "http://a/g");
  EXPECT_EQ(resolve_url(base, "?y"), "http://a/b/c/d;p?y");
  EXPECT_EQ(resolve_url(base, "../../g"), "http://a/g");
}

TEST(Url, PrintsWithoutSecrets) {
  EXPECT_EQ(printable_url("https://me:secret@example.com/a?key=secret"), "https://example.com/a");
  EXPECT_EQ(printable_url("me:secret@example.com/a?key=secret"), "example.com/a");
}

TEST(Url, EscapesAPathAsPythonsQuoteDoes) {
  EXPECT_EQ(escape_url_path("a b/50%#?+é_.-~"), "a%20b/50%25%23%3F%2B%C3%A9_.-~");
}

TEST(HttpClientResponse, ReadsRetryAfterAsSecondsOrAsADate) {
  const auto retry_after = [](const std::string& value) {
    return HttpClient::Response{.headers = {{"retry-after", value}}}.retry_after();
  };
  EXPECT_EQ(retry_after("120"), 120s);
  EXPECT_EQ(retry_after("Fri, 31 Dec 1999 23:59:59 GMT"), 0s);
  EXPECT_GT(retry_after("Fri, 31 Dec 2100 23:59:59 GMT"), 24h);
  EXPECT_EQ(retry_after("soon"), std::nullopt);
  EXPECT_EQ(HttpClient::Response().retry_after(), std::nullopt);
}

}  // namespace
}  // namespace rung
