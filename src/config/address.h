// A host with an optional port, as in a URL or a Host header.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rung {

inline constexpr int kMaxPort = 65535;

struct Address {
  /// In lower case, and without brackets. It may be empty, as in ":8150".
  std::string host;
  std::optional<int> port;
};

/// Reads "name", "name:80", "[::1]:80" or "::1". Gives nothing for other text.
std::optional<Address> parse_address(std::string_view text);

/// Puts an IPv6 address in brackets.
std::string format_address(std::string_view host, int port);

}  // namespace rung
