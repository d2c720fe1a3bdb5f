#include "router/router.h"

#include <gtest/gtest.h>

#include "chat/answer.h"

namespace rung {
namespace {

class NamedBackend final : public Backend {
 public:
  explicit NamedBackend(std::string name) : name_(std::move(name)) {}

  void generate(Request /*request*/, EventSink sink, std::stop_token /*stop*/) override {
    sink(Completed{.receipt = {.backend = name_}});
  }

 private:
  std::string name_;
};

class RouterTest : public testing::Test {
 protected:
  RouterTest() {
    router.add_backend("Owner/Repo:q8_0", "Owner/Repo", first);
    router.add_backend("tiny", "owner/tiny:q4_0", second);
    router.add_role({"coding", {"tiny", "Owner/Repo:q8_0"}});
  }

  Answer ask(const std::string& model) {
    Answer answer;
    router.generate({.model = model}, [&](const Event& event) { join_event(answer, event); }, {});
    return answer;
  }

  NamedBackend first{"first"};
  NamedBackend second{"second"};
  Router router;
};

TEST_F(RouterTest, MatchesEverySpellingOfAName) {
  for (const char* model : {"Owner/Repo:q8_0", "Owner/Repo", "owner/repo:Q8_0", "auto", ""}) {
    EXPECT_EQ(ask(model).totals.receipt.backend, "first") << model;
  }
  for (const char* model : {"tiny", "owner/tiny:q4_0", "coding"}) {
    EXPECT_EQ(ask(model).totals.receipt.backend, "second") << model;
  }
}

TEST_F(RouterTest, NeverTakesOneQuantForAnother) {
  for (const char* model : {"Owner/Repo:q4_0", "owner/tiny", ":q8_0"}) {
    EXPECT_TRUE(ask(model).error) << model;
  }
}

TEST_F(RouterTest, GivesItsReasonInTheReceipt) {
  EXPECT_EQ(ask("tiny").totals.receipt.reason, "requested by name");
  EXPECT_EQ(ask("coding").totals.receipt.reason, "first choice for the role coding");
  EXPECT_EQ(ask("auto").totals.receipt.reason, "auto takes the first model");
}

TEST_F(RouterTest, AnUnknownModelGetsTheKnownNames) {
  const Answer answer = ask("gpt-4");
  ASSERT_TRUE(answer.error);
  EXPECT_EQ(answer.error->kind(), ErrorKind::kNotFound);
  EXPECT_STREQ(answer.error->what(),
               "the model `gpt-4` is not served here. Use `auto` or one of: Owner/Repo:q8_0, tiny, "
               "coding.");
}

TEST_F(RouterTest, RefusesANameThatIsTaken) {
  EXPECT_THROW(router.add_backend("tiny", "other", first), Error);
}

}  // namespace
}  // namespace rung
