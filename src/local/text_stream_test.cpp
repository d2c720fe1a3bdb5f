#include "local/text_stream.h"

#include <algorithm>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "base/utf8.h"

namespace rung {
namespace {

TEST(TextStream, HoldsBackHalfACharacterUntilItIsWhole) {
  TextStream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x98"), "");
  EXPECT_EQ(stream.push("\x80!"), "😀!");
}

TEST(TextStream, ReplacesBadBytesAsPythonDoes) {
  // b"\x80a\xe2\x82b\xed\xa0\x80\xf0\x9f".decode(errors="replace")
  TextStream stream;
  EXPECT_EQ(stream.push("\x80"
                        "a\xE2\x82"
                        "b\xED\xA0\x80\xF0\x9F"),
            "�a�b���");
  EXPECT_EQ(stream.finish(), "�");
}

TEST(TextStream, HoldsBackOnlyWhatMayStartAStopString) {
  const std::vector<std::string> stops = {"aab", "\n\n"};
  TextStream stream(stops);
  EXPECT_EQ(stream.push("xa"), "x");
  EXPECT_EQ(stream.push("aa"), "a");
  EXPECT_EQ(stream.push("c\n"), "aac");
  EXPECT_EQ(stream.finish(), "\n");
  EXPECT_FALSE(stream.has_stopped());
}

TEST(TextStream, EndsBeforeTheStopStringAndDropsTheRest) {
  const std::vector<std::string> stops = {"END"};
  TextStream stream(stops);
  EXPECT_EQ(stream.push("the E"), "the ");
  EXPECT_EQ(stream.push("ND and more\xF0"), "");
  EXPECT_TRUE(stream.has_stopped());
  EXPECT_EQ(stream.finish(), "");
}

/// The whole text at once, cut before the stop string that ends first.
std::pair<std::string, bool> search_whole(const std::string& bytes,
                                          const std::vector<std::string>& stops) {
  const std::string text = repair_utf8(bytes);
  std::pair end_and_start(std::string::npos, std::string::npos);
  for (const std::string& stop : stops) {
    if (const std::size_t start = text.find(stop); start != std::string::npos) {
      end_and_start = std::min(end_and_start, {start + stop.size(), start});
    }
  }
  return {text.substr(0, end_and_start.second), end_and_start.second != std::string::npos};
}

TEST(TextStream, GivesTheSameTextHoweverTheBytesAreCut) {
  const std::vector<std::string> characters = {"a", "b", "é", "€", "😀", "�"};
  std::vector<std::string> fragments = {"\x80", "\xC3", "\xE2\x82", "\xF0\x9F", "\xFF", "\xED\xA0"};
  fragments.insert(fragments.end(), characters.begin(), characters.end());
  std::mt19937 random(1);
  const auto join_some = [&](const std::vector<std::string>& parts, std::size_t count) {
    std::string joined;
    for (; count > 0; --count) {
      joined += parts[random() % parts.size()];
    }
    return joined;
  };

  for (int round = 0; round < 20000; ++round) {
    std::vector<std::string> stops(random() % 4);
    std::ranges::generate(stops, [&] { return join_some(characters, 1 + random() % 4); });
    const std::string bytes = join_some(fragments, random() % 24);

    TextStream stream(stops);
    std::string joined;
    for (std::size_t offset = 0; offset < bytes.size() && !stream.has_stopped();) {
      const std::size_t length = random() % 7;
      const std::string piece = stream.push(bytes.substr(offset, length));
      ASSERT_EQ(find_invalid_utf8(piece), std::string::npos);
      joined += piece;
      offset += length;
    }
    joined += stream.finish();
    ASSERT_EQ(std::pair(joined, stream.has_stopped()), search_whole(bytes, stops))
        << testing::PrintToString(bytes) << testing::PrintToString(stops);
  }
}

}  // namespace
}  // namespace rung
