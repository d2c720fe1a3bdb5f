// The names, hashes and records that the hub and the store exchange.
#include <algorithm>
#include <filesystem>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/error.h"
#include "hub/checksum.h"
#include "hub/gguf_names.h"
#include "hub/hub_client.h"
#include "hub/manifest.h"
#include "hub/model_name.h"
#include "hub/progress.h"
#include "hub/repository.h"

namespace rung {
namespace {

using Kind = ModelName::Kind;

/// Random bytes would almost never spell anything that the code looks for.
std::string text_from(const std::vector<std::string>& pieces) {
  std::string text;
  for (int count = *rc::gen::inRange(0, 8); count > 0; --count) {
    text += pieces[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, pieces.size()))];
  }
  return text;
}

TEST(Checksum, MatchesTheStandardAndGit) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  Hasher hasher(HashKind::kGitBlob, 13);
  hasher.add("test ");
  hasher.add("content\n");
  // echo 'test content' | git hash-object --stdin
  EXPECT_EQ(hasher.finish(), "d670460b4b4aece5915caf5c68d12f560a9fe3e4");
}

TEST(ModelName, TellsPathsFromRepositories) {
  const auto parse = [](std::string_view text) {
    const ModelName name = parse_model_name(text);
    return std::tuple(name.kind, name.source, name.quant);
  };
  EXPECT_EQ(parse("src/hub"), std::tuple(Kind::kFolder, "src/hub", ""));
  EXPECT_EQ(parse("src/hub:Q4_0"), std::tuple(Kind::kFolder, "src/hub", "Q4_0"));
  EXPECT_EQ(parse("LICENSE"), std::tuple(Kind::kFile, "LICENSE", ""));
  EXPECT_EQ(parse("Qwen/Qwen2.5-0.5B"), std::tuple(Kind::kHub, "Qwen/Qwen2.5-0.5B", ""));
  EXPECT_EQ(parse("a/b:sub/x.gguf"), std::tuple(Kind::kHub, "a/b", "sub/x.gguf"));
  EXPECT_EQ(parse("https://huggingface.co/a/b/"), std::tuple(Kind::kHub, "a/b", ""));
  for (const char* path : {"a/b.gguf", "./a", "../a", "/a", "a", "a/b/c", "a--b/c", "a/b c"}) {
    EXPECT_EQ(parse(path), std::tuple(Kind::kMissingPath, path, ""));
  }
  for (const char* wrong : {"", "a/b:", "LICENSE:q4_0"}) {
    EXPECT_THROW(parse(wrong), Error) << wrong;
  }
}

RC_GTEST_PROP(SafePath, StaysInsideItsFolder, ()) {
  const std::string path = text_from({"a", "..", ".", "/", "../"});
  if (is_safe_path(path)) {
    const std::filesystem::path joined = std::filesystem::path("/store") / path;
    RC_ASSERT(joined.lexically_normal().string() == "/store/" + path);
  }
}

RC_GTEST_PROP(GgufNames, EachVariantHasANameOfItsOwn, ()) {
  std::vector<RepositoryFile> files;
  for (int count = *rc::gen::inRange(0, 12); count > 0; --count) {
    files.push_back(
        {.path = "m" + text_from({"-Q4_0", "_K", "/F16", "-00001-of-00002"}) + ".gguf"});
  }
  const std::vector<GgufVariant> variants = find_gguf_variants(files);
  RC_ASSERT(variants.empty() == files.empty());
  for (const GgufVariant& variant : variants) {
    RC_ASSERT(std::ranges::count(variants, variant.name, &GgufVariant::name) == 1);
  }
}

TEST(LinkHeader, GivesTheNextPage) {
  EXPECT_EQ(next_page_link(R"(<https://a/1>; rel="prev", <https://a/3?x=1,2>; rel="next")"),
            "https://a/3?x=1,2");
  EXPECT_EQ(next_page_link("</2>; REL=next"), "/2");
  EXPECT_EQ(next_page_link(R"(<https://a/?rel=next>; rel="last")"), "");
  EXPECT_EQ(next_page_link("<unclosed; rel=next"), "");
}

// Stores in this form exist, so this text must stay readable.
constexpr std::string_view kVersion1 = R"({
  "commit": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
  "file_stem": "m-q4_0",
  "files": [
    {
      "hash": "d670460b4b4aece5915caf5c68d12f560a9fe3e4",
      "path": "0123/m-Q4_0.gguf",
      "size": 5000000000,
      "stamp": "5000000000 1.000000000 2.000000000"
    }
  ],
  "fingerprint": "0123",
  "is_default": true,
  "quant": "q4_0",
  "source": "acme/model",
  "stored_at": 1700000000,
  "version": 1
}
)";

TEST(Manifest, ReadsAndWritesVersion1) {
  const Manifest manifest = parse_manifest(kVersion1, "manifest");
  EXPECT_EQ(manifest.name(), "acme/model:q4_0");
  EXPECT_EQ(manifest.size_bytes(), 5'000'000'000U);
  EXPECT_EQ(format_manifest(manifest), kVersion1);
}

TEST(Manifest, RefusesAFileOutsideItsFolder) {
  Manifest manifest = parse_manifest(kVersion1, "manifest");
  manifest.files.front().path = "../other.gguf";
  EXPECT_THROW(parse_manifest(format_manifest(manifest), "manifest"), Error);
}

TEST(Progress, TellsTheTimeLeft) {
  EXPECT_EQ(describe_progress(1024, 4096, 1024), "25% of 4.0 KiB, 1.0 KiB/s, 3s left");
  EXPECT_EQ(describe_progress(0, 650, 10), "0% of 650 B, 10 B/s, 1m 05s left");
  EXPECT_EQ(describe_progress(0, 7500, 1), "0% of 7.3 KiB, 1 B/s, 2h 05m left");
  EXPECT_EQ(describe_progress(999, 1000, 0), "99% of 1000 B");
  EXPECT_EQ(describe_progress(0, 0, 5), "100% of 0 B");
}

}  // namespace
}  // namespace rung
