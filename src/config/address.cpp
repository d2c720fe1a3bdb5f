#include "config/address.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "base/ascii.h"

namespace rung {

std::optional<Address> parse_address(std::string_view text) {
  constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
  constexpr std::string_view kIpv6Letters = "abcdef0123456789.:";
  const bool has_brackets = text.starts_with('[');
  const bool is_ipv6 = has_brackets || std::ranges::count(text, ':') > 1;
  const std::size_t host_end = is_ipv6 ? text.find(']') : text.find(':');
  if (is_ipv6 && has_brackets == (host_end == std::string_view::npos)) {
    return std::nullopt;
  }
  const std::size_t bracket = has_brackets ? 1 : 0;
  Address address = {.host = ascii::lower(text.substr(0, host_end).substr(bracket))};
  if (address.host.find_first_not_of(is_ipv6 ? kIpv6Letters : kNameLetters) != std::string::npos) {
    return std::nullopt;
  }
  if (host_end == std::string_view::npos || host_end + bracket == text.size()) {
    return address;
  }

  const std::string_view rest = text.substr(host_end + bracket);
  const char* end = rest.data() + rest.size();
  int port = 0;
  const auto parsed = std::from_chars(rest.data() + 1, end, port);
  if (rest.front() != ':' || parsed.ec != std::errc() || parsed.ptr != end || port < 0 ||
      port > kMaxPort) {
    return std::nullopt;
  }
  address.port = port;
  return address;
}

std::string format_address(std::string_view host, int port) {
  const bool is_ipv6 = host.find(':') != std::string_view::npos;
  return is_ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace rung
