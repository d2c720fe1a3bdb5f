#include <sys/resource.h>

#include <csignal>
#include <ctime>
#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/metadata.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "base/utf8.h"

namespace rung {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
namespace fs = std::filesystem;

class InFolder : public testing::Test {
 protected:
  InFolder() { fs::create_directories(folder); }
  ~InFolder() override { fs::remove_all(folder); }

  void put(const std::string& name, std::string_view contents) const {
    fs::create_directories((folder / name).parent_path());
    write_file(folder / name, contents);
  }

  fs::path folder = fmt::format("{}rung_base_{}", testing::TempDir(), getpid());
};

TEST(Units, SizesAreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_size("450MiB"), 471'859'200);
  EXPECT_EQ(parse_size("8GB"), 8'000'000'000);
  EXPECT_EQ(parse_size(" 8 GiB "), 8'589'934'592);
  EXPECT_EQ(parse_size("8g"), 8'589'934'592);
  EXPECT_EQ(parse_size("1.5kb"), 1500);
  EXPECT_EQ(parse_size("4096"), 4096);
  for (const char* bad :
       {"", "GiB", "-1g", "1,5g", "8 gigs", "nan", "inf", "1e3", "99999999999t"}) {
    EXPECT_EQ(parse_size(bad), std::nullopt) << bad;
  }
}

TEST(Units, SizesAreWrittenForPeople) {
  EXPECT_EQ(format_count(91'226'112), "91,226,112");
  EXPECT_EQ(format_count(999), "999");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(91'226'112), "87.0 MiB");
}

TEST(Utf8, RepairFollowsUnicodesRuleOfMaximalSubparts) {
  // The example of table 3-8 in the Unicode standard's conformance chapter, then a surrogate.
  EXPECT_EQ(repair_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"), "a���b�c��d");
  EXPECT_EQ(repair_utf8("\xED\xA0\x80"), "���");
  EXPECT_EQ(find_invalid_utf8("é\xC0\xAF"), 2);
  EXPECT_EQ(unfinished_utf8_suffix("a\xF0\x9F\x98"), 3);
  EXPECT_EQ(unfinished_utf8_suffix("😀"), 0);
}

TEST(Utf8, CodePointsSurviveARoundTrip) {
  for (char32_t code_point = 0; code_point <= 0x10FFFF; code_point += code_point < 0x900 ? 1 : 97) {
    std::string text;
    append_utf8(text, code_point);
    const bool is_surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
    ASSERT_EQ(decode_utf8(text).code_point, is_surrogate ? kReplacementCharacter : code_point);
  }
}

TEST(Json, BothParsersAgreeWithTheLibrarys) {
  const std::string text =
      R"({"z": [1, -2, 3.5, null, {"b": true, "a": "é"}], "a": {}, "z": [[]]})";
  EXPECT_EQ(parse_json("\xEF\xBB\xBF" + text, "it", ErrorKind::kBadFile), Json::parse(text));
  EXPECT_EQ(dump_json(parse_ordered_json(text, "it", ErrorKind::kBadFile)), R"({"z":[[]],"a":{}})");
}

TEST(Json, BadTextNamesItsSourceAndCause) {
  const auto parsing = [](const std::string& text) {
    return [text] { parse_json(text, "the body", ErrorKind::kInvalidRequest); };
  };
  EXPECT_NO_THROW(parsing(std::string(128, '[') + std::string(128, ']'))());
  EXPECT_THAT(parsing(std::string(129, '[')), ThrowsMessage<Error>(HasSubstr("more than 128")));
  EXPECT_THAT(parsing("{\n,}"), ThrowsMessage<Error>(HasSubstr("line 2")));
  EXPECT_THAT(parsing(R"("\ud800")"), ThrowsMessage<Error>(HasSubstr("surrogate")));
  EXPECT_THAT(parsing(std::string("1\0 2", 4)), ThrowsMessage<Error>(HasSubstr("NUL")));
}

TEST(Metadata, AMissingOrMistypedKeyIsNamed) {
  Metadata metadata("a.gguf");
  metadata.set("count", std::uint32_t{7});
  metadata.set("huge", ~std::uint64_t{0});
  EXPECT_EQ(metadata.get_number("count"), 7);
  EXPECT_THAT([&] { metadata.get_string("count"); },
              ThrowsMessage<Error>(HasSubstr("a.gguf is inconsistent: count must be a string")));
  EXPECT_THAT([&] { metadata.get_integer("size"); }, ThrowsMessage<Error>(HasSubstr("no size")));
  EXPECT_THROW(metadata.get_integer("huge"), Error);
}

TEST_F(InFolder, AFailedWriteLeavesTheOldFileAndNothingElse) {
  put("kept", "old");
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small = {.rlim_cur = 1000, .rlim_max = before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(write_file(folder / "kept", std::string(5000, 'x')), Error);
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(read_file(folder / "kept", 3), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(InFolder, ReadingPastTheEndOrTheLimitIsAnError) {
  put("short", "abc");
  std::array<std::byte, 3> bytes = {};
  EXPECT_THAT([&] { InputFile(folder / "short").read_at(1, bytes); },
              ThrowsMessage<Error>(HasSubstr("cut short")));
  EXPECT_THAT([&] { read_file(folder / "short", 2); }, ThrowsMessage<Error>(HasSubstr("limit")));
  EXPECT_THROW(InputFile{folder}, Error);
}

TEST_F(InFolder, TheTightestVersion2GroupSetsTheLimits) {
  put("proc/self/cgroup", "0::/outer/inner\n");
  put("sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
  put("sys/fs/cgroup/outer/memory.max", "max\n");
  put("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/outer/inner/memory.max", "1000\n");
  put("sys/fs/cgroup/outer/inner/memory.stat", "file 600\nanon 200\nshmem 100\n");
  EXPECT_EQ(read_container_limits(folder).cpus, 2.5);
  EXPECT_EQ(read_container_limits(folder).free_memory_bytes, 700);
}

TEST_F(InFolder, AVersion1ContainerSeesItsOwnGroupAtTheTop) {
  EXPECT_EQ(read_container_limits(folder).cpus, std::nullopt);
  put("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(read_container_limits(folder).cpus, 4);
  EXPECT_EQ(read_container_limits(folder).free_memory_bytes, 5000);
}

TEST(MemoryBudget, BuffersAreChargedToABudgetAndItsParent) {
  MemoryBudget whole(5 * kMiB);
  MemoryBudget share(4 * kMiB, &whole);
  {
    const Buffer first(share, 3 * kMiB, "first");
    const Buffer second(whole, 2 * kMiB - 1, "second");
    EXPECT_EQ(first.data()[first.size() - 1], std::byte{0});
    EXPECT_EQ(share.free_bytes(), 1);
    EXPECT_THAT([&] { Buffer(share, 2, "third"); }, ThrowsMessage<Error>(HasSubstr("for third")));
    EXPECT_EQ(share.used_bytes(), 3 * kMiB);
  }
  EXPECT_EQ(whole.used_bytes(), 0);
}

TEST(ThreadPool, EveryTaskRunsOnceEvenWithTwoCallers) {
  ThreadPool pool(4);
  const auto call_many_times = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 500; ++round) {
      std::vector<int> runs(random() % 40);
      pool.for_each(runs.size(), [&](std::size_t task, int thread) { runs[task] += thread < 4; });
      ASSERT_THAT(runs, testing::Each(1));
    }
  };
  const std::jthread other(call_many_times, 1);
  call_many_times(2);
}

TEST(ThreadPool, ATasksErrorReachesTheCallerAndThePoolGoesOn) {
  ThreadPool pool(3);
  const auto failing = [](std::size_t task, int /*thread*/) {
    if (task % 10 == 9) {
      fail(ErrorKind::kIo, "task failed");
    }
  };
  EXPECT_THROW(pool.for_each(100, failing), Error);
  EXPECT_NO_THROW(pool.for_each(9, failing));
}

TEST(ThreadPool, IdleWorkersSleepAndWakeForWork) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);

  // Neither task can end until both have started.
  std::atomic<int> started = 0;
  pool.for_each(2, [&](std::size_t /*task*/, int /*thread*/) {
    for (++started; started < 2;) {
      std::this_thread::yield();
    }
  });
}

TEST(MemoryBudget, ReclaimsOnlyWhatAChargeNeedsAndNothingForAHopelessOne) {
  struct Cache final : Reclaimable {
    std::uint64_t reclaimable_bytes() const override { return buffers.size() * kKiB; }
    bool give_back() override {
      buffers.pop_back();
      return true;
    }
    std::vector<Buffer> buffers;
  };
  MemoryBudget process(10 * kKiB);
  MemoryBudget share(8 * kKiB, &process);
  Cache cache;
  while (share.free_bytes() > 0) {
    cache.buffers.push_back(Buffer::if_free(share, kKiB));
  }
  EXPECT_EQ(Buffer::if_free(share, kKiB).size(), 0);
  share.add_reclaimable(cache);
  EXPECT_EQ(cache.buffers.size(), 8);
  EXPECT_THROW(process.charge(11 * kKiB, "too much"), Error);
  EXPECT_EQ(cache.buffers.size(), 8);
  const Allowance neighbour(process, 5 * kKiB, "another model");
  EXPECT_EQ(cache.buffers.size(), 5);
  const Allowance own(share, 2 * kKiB, "its own KV cache");
  EXPECT_EQ(cache.buffers.size(), 3);
  EXPECT_EQ(share.obtainable_bytes(), 3 * kKiB);
  share.remove_reclaimable(cache);
}

}  // namespace
}  // namespace rung
