// Local models. Those on the hub are tested end to end, in tests/hub.
#include "hub/resolve.h"

#include <unistd.h>

#include <cstdlib>

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "hub/disk.h"

namespace rung {
namespace {

namespace fs = std::filesystem;

class Resolve : public testing::Test {
 protected:
  void SetUp() override {
    make_folder(root);
    fs::copy("tests/fixtures/families/llama/hf", folder);
    setenv("RUNG_HOME", (root / "store").c_str(), 1);
  }

  void TearDown() override { remove_tree(root); }

  ResolvedModel resolve(const fs::path& model) { return resolve_model(model.string(), pool); }
  std::string converted() { return read_file(resolve(folder).path, kMiB); }

  const fs::path root = fs::path(testing::TempDir()) / fmt::format("rung-resolve-{}", getpid());
  const fs::path folder = root / "tiny.v1";
  ThreadPool pool = ThreadPool(1);
};

TEST_F(Resolve, UsesAFileInPlaceAndNamesItByItsStem) {
  const ResolvedModel model = resolve("tests/fixtures/families/llama/model.gguf");
  EXPECT_EQ(model.name, "model");
  EXPECT_EQ(model.path, "tests/fixtures/families/llama/model.gguf");
  EXPECT_FALSE(fs::exists(root / "store"));
  EXPECT_THROW(resolve(folder / "model.safetensors"), Error);
}

TEST_F(Resolve, ConvertsAFolderOnceHoweverItIsSpelled) {
  const fs::path path = resolve(folder).path;
  const std::string stamp = file_stamp(path);
  for (const std::string suffix : {"", "/", "/.", "/../tiny.v1", ":Q8_0"}) {
    const ResolvedModel model = resolve(folder.string() + suffix);
    EXPECT_EQ(model.name, "tiny.v1") << suffix;
    EXPECT_EQ(model.path, path) << suffix;
  }
  EXPECT_EQ(file_stamp(path), stamp);
  EXPECT_LT(fs::file_size(resolve(folder.string() + ":q4_0").path), fs::file_size(path));
}

TEST_F(Resolve, ConvertsAFolderAgainWhenItChanges) {
  const fs::path old_path = resolve(folder).path;
  write_file(folder / "chat_template.jinja", "{{ 'changed' }}");
  EXPECT_NE(converted().find("{{ 'changed' }}"), std::string::npos);
  EXPECT_FALSE(fs::exists(old_path));
}

TEST_F(Resolve, ConvertsAFolderAgainWhenTheConversionIsCorrupt) {
  const std::string intact = converted();
  write_file(resolve(folder).path, std::string(intact.size(), '\0'));
  EXPECT_TRUE(converted() == intact);
}

}  // namespace
}  // namespace rung
