#include "grammar/schema/formats.h"

#include <map>
#include <string>

#include "grammar/regex.h"

namespace rung::schema {
namespace {

/// RFC 3339. Year 0 and leap seconds are left out, since many parsers refuse them.
std::string date_pattern() {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string multiple_of_four = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(
      R"(({0}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|(\d\d{1}|{1}00)-02-29))",
      year, multiple_of_four);
}

/// RFC 4291, without the forms that end in an IPv4 address.
std::string ipv6_pattern() {
  const std::string group = "[0-9A-Fa-f]{1,4}";
  const auto groups = [&](int least, int most) {
    return most == 0 ? std::string()
                     : fmt::format("({0}(:{0}){{{1},{2}}}){3}", group, least == 0 ? 0 : least - 1,
                                   most - 1, least == 0 ? "?" : "");
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before <= 7; ++before) {
    pattern += fmt::format("|{}::{}", groups(before, before), groups(0, 7 - before));
  }
  return pattern;
}

std::map<std::string_view, Automaton> compile_formats() {
  const std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string duration_time = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string duration_date = R"((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[A-Za-z0-9]+(-[A-Za-z0-9]+)*";
  const std::string email = fmt::format(R"([\w%+-]+(\.[\w%+-]+)*@{0}(\.{0})+)", label);

  // RFC 3986
  const std::string in_path = R"(([\w.~!$&'()*+,;=:@-]|%[0-9A-Fa-f]{2}))";
  const std::string tail = fmt::format(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", in_path);
  const std::string uri =
      fmt::format(R"([A-Za-z][A-Za-z0-9+.-]*:(//[\w.~-]+(:\d{{1,5}})?|{0}+|///{0}+)(/{0}*)*{1})",
                  in_path, tail);
  const std::string reference = fmt::format(R"({}|(/?[\w.~-]+(/{}*)*|/)?{})", uri, in_path, tail);

  const std::pair<std::string_view, std::string> patterns[] = {
      {"date", date_pattern()},
      {"date-time", date_pattern() + "T" + time},
      {"duration", fmt::format(R"(P({0}({1})?|{1}|\d+W))", duration_date, duration_time)},
      {"email", email},
      {"hostname", fmt::format(R"({0}(\.{0})*)", label)},
      {"ipv4", fmt::format(R"({0}(\.{0}){{3}})", octet)},
      {"ipv6", ipv6_pattern()},
      {"json-pointer", "(/([^/~]|~[01])*)*"},
      {"time", time},
      {"uri", uri},
      {"uri-reference", reference},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
  };
  std::map<std::string_view, Automaton> formats;
  for (const auto& [name, pattern] : patterns) {
    formats[name] = match_whole(pattern);
  }
  // No label may pass 63 characters. Holding the whole name to that is simpler, and seldom binds.
  formats["hostname"] = formats["hostname"] & Automaton::of_length(1, 63);
  for (const auto& [alias, name] : {std::pair("url", "uri"),
                                    {"iri", "uri"},
                                    {"iri-reference", "uri-reference"},
                                    {"idn-email", "email"},
                                    {"idn-hostname", "hostname"}}) {
    formats[alias] = formats[name];
  }
  return formats;
}

}  // namespace

const Automaton* find_format(std::string_view name) {
  // Never destroyed, since abandoned work may still read it while the process ends.
  static const auto& formats = *new std::map<std::string_view, Automaton>(compile_formats());
  const auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

}  // namespace rung::schema
