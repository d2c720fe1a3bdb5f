// Lets tests in Python drive ChatTemplate. It is not installed.
//
// Each line in is {"template", "variables"}. Each line out is {"text", "user_ranges"} or
// {"error", "stage": "parse" | "render"}. The BOS and EOS tokens are `<s>` and `</s>`.
#include <iostream>
#include <string>

#include <nlohmann/json.hpp>

#include "text/chat_template.h"

namespace {

rung::OrderedJson answer(const rung::OrderedJson& request) {
  try {
    const rung::ChatTemplate chat_template(request.at("template").get<std::string>(), "<s>",
                                           "</s>");
    const rung::MarkedText prompt = chat_template.render(request.at("variables"));
    rung::OrderedJson ranges = rung::OrderedJson::array();
    for (const rung::ByteRange& range : prompt.user_ranges) {
      ranges.push_back({range.begin, range.end});
    }
    return {{"text", prompt.text}, {"user_ranges", ranges}};
  } catch (const rung::Error& error) {
    return {{"error", error.what()},
            {"stage", error.kind() == rung::ErrorKind::kBadFile ? "parse" : "render"}};
  }
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    const rung::OrderedJson request =
        rung::parse_ordered_json(line, "the request", rung::ErrorKind::kUsage);
    std::cout << rung::dump_json(answer(request)) << '\n' << std::flush;
  }
}
