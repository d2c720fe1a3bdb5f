// What the tests of model files share: a scratch folder, and a check of an error's words.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "base/error.h"
#include "weights/tensor_files.h"

namespace rung {

class ModelFileTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "rung-weights-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path folder_;
};

testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view words,
                                    ErrorKind kind = ErrorKind::kBadFile);

/// The values of an F32 tensor.
std::vector<float> read_floats(const TensorFiles& files, std::string_view name);

template <typename T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

/// Text after its 64-bit length, as both formats store it.
std::string with_length(const std::string& text);

}  // namespace rung
