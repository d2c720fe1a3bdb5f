#include "weights/safetensors.h"

#include "weights/testing/model_files.h"

namespace rung {
namespace {

using Shape = std::vector<std::uint64_t>;

std::string entry(std::string_view name, std::string_view shape, std::string_view offsets,
                  std::string_view type = "F32") {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, type, shape,
                     offsets);
}

/// Its data is the floats 1 and 2.
std::string file_of(const std::string& entries) {
  return with_length("{" + entries + "}  ") + bytes_of(1.0F) + bytes_of(2.0F);
}

class Safetensors : public ModelFileTest {
 protected:
  testing::AssertionResult refuses_folder(std::string_view words,
                                          ErrorKind kind = ErrorKind::kBadFile) const {
    return fails_with([&] { const SafetensorsFiles files(folder()); }, words, kind);
  }

  testing::AssertionResult refuses(const std::string& bytes, std::string_view words,
                                   ErrorKind kind = ErrorKind::kBadFile) const {
    write("model.safetensors", bytes);
    return refuses_folder(words, kind);
  }

  testing::AssertionResult refuses_index(const std::string& map, std::string_view words) const {
    write("model.safetensors.index.json", R"({"weight_map":)" + map + "}");
    return refuses_folder(words);
  }
};

TEST_F(Safetensors, ReadsTheShardsThatTransformersWrote) {
  const SafetensorsFiles files("tests/fixtures/families/qwen2/hf");
  EXPECT_EQ(files.tensors().size(), 26U);
  const TensorInfo* embedding = files.find_tensor("model.embed_tokens.weight");
  ASSERT_NE(embedding, nullptr);
  EXPECT_EQ(embedding->type, TensorType::kBF16);
  EXPECT_EQ(embedding->shape, (Shape{96, 307}));
}

TEST_F(Safetensors, ReadsScalarsAndEmptyTensorsInAnyOrder) {
  write("model.safetensors",
        file_of(R"("__metadata__":{"format":"pt"},)" + entry("a", "[]", "[4,8]") + "," +
                entry("b", "[1]", "[0,4]") + "," + entry("c", "[0,3]", "[4,4]")));
  const SafetensorsFiles files(folder());
  EXPECT_EQ(read_floats(files, "a"), std::vector{2.0F});
  EXPECT_EQ(read_floats(files, "b"), std::vector{1.0F});
  EXPECT_EQ(files.tensors().size(), 3U);
}

TEST_F(Safetensors, SaysCutShortWhereverTheFileIsCut) {
  const std::string bytes = file_of(entry("a", "[2]", "[0,8]"));
  for (std::size_t length = 8; length < bytes.size(); ++length) {
    ASSERT_TRUE(refuses(bytes.substr(0, length), "is cut short")) << length;
  }
}

TEST_F(Safetensors, RefusesInconsistentHeaders) {
  const std::string first = entry("a", "[1]", "[0,4]") + ",";
  EXPECT_TRUE(refuses(file_of(first + entry("b", "[2]", "[0,8]")), "a and b overlap"));
  EXPECT_TRUE(refuses(file_of(first + entry("a", "[1]", "[4,8]")), "belong to no tensor"));
  EXPECT_TRUE(refuses(file_of(entry("a", "[3]", "[0,8]")), "8 bytes but its shape needs 12"));
  EXPECT_TRUE(refuses(file_of(entry("a", "[-2]", "[0,8]")), "no valid shape"));
  EXPECT_TRUE(refuses(file_of(entry("a", "[4294967296,4294967296]", "[0,0]")), "impossibly"));
  for (const char* offsets : {"[8,0]", "[0]", "8", "[18446744073709551600,18446744073709551608]"}) {
    EXPECT_TRUE(refuses(file_of(entry("a", "[2]", offsets)), "no valid data_offsets"));
  }
  EXPECT_TRUE(refuses(file_of(R"("a":3)"), "no valid dtype"));
  EXPECT_TRUE(refuses(with_length("[]"), "not a JSON object"));
  EXPECT_TRUE(refuses(with_length("{\"a"), "the header of"));
  EXPECT_TRUE(refuses(bytes_of(kGiB) + "{}", "past the limit"));
}

TEST_F(Safetensors, SaysWhatIsThereInstead) {
  EXPECT_TRUE(refuses_folder("neither model.safetensors nor"));
  write("pytorch_model.bin", "PK");
  EXPECT_TRUE(refuses_folder("save_pretrained", ErrorKind::kUnsupported));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"));
  EXPECT_TRUE(refuses(file_of(entry("a", "[8]", "[0,8]", "F8_E4M3")), "tensor a as F8_E4M3",
                      ErrorKind::kUnsupported));
}

TEST_F(Safetensors, ChecksShardsAgainstTheirIndex) {
  write("one", file_of(entry("a", "[2]", "[0,8]")));
  EXPECT_TRUE(refuses_index(R"({"a":"one","b":"two"})", "two is missing: it is part 2 of 2"));
  EXPECT_TRUE(refuses_index(R"({"a":"one","b":"one"})", "puts tensor b in one"));
  EXPECT_TRUE(refuses_index(R"({"a":"../one"})", "not given a file in this folder"));
  EXPECT_TRUE(refuses_index("[]", "no weight_map"));
  write("two", file_of(entry("a", "[2]", "[0,8]")));
  EXPECT_TRUE(refuses_index(R"({"a":"one","b":"two"})", "tensor a twice"));
}

}  // namespace
}  // namespace rung
