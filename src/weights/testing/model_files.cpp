#include "weights/testing/model_files.h"

#include <fstream>

namespace rung {

std::filesystem::path ModelFileTest::write(const std::string& name,
                                           std::string_view contents) const {
  std::ofstream(folder_ / name, std::ios::binary) << contents;
  return folder_ / name;
}

testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view words,
                                    ErrorKind kind) {
  try {
    action();
  } catch (const Error& error) {
    const bool has_words = std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(has_words && error.kind() == kind)
           << "kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

std::vector<float> read_floats(const TensorFiles& files, std::string_view name) {
  const TensorInfo* tensor = files.find_tensor(name);
  if (tensor == nullptr) {
    return {};
  }
  std::vector<float> values(tensor->bytes / sizeof(float));
  files.read(*tensor, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

std::string with_length(const std::string& text) {
  return bytes_of<std::uint64_t>(text.size()) + text;
}

}  // namespace rung
