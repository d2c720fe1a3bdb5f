// Lets tests in Python see a model's outline, one fact a line. It is not installed.
#include <iostream>
#include <string>
#include <type_traits>

#include "base/error.h"
#include "hub/describe.h"

namespace {

void print(const rung::ModelOutline& outline) {
  std::cout << "name " << outline.name << "\nbytes " << outline.file_bytes << '\n';
  if (outline.local_file) {
    std::cout << "file " << outline.local_file->string() << '\n';
  }
  for (const auto& [key, value] : outline.metadata.entries()) {
    const auto print_number = [&key]<typename T>(const T& number) {
      if constexpr (std::is_arithmetic_v<T>) {
        std::cout << "key " << key << ' ' << number << '\n';
      }
    };
    std::visit(print_number, value);
  }
  for (const rung::TensorInfo& tensor : outline.tensors) {
    std::cout << "tensor " << tensor.name << ' ' << type_info(tensor.type).name << ' '
              << tensor.bytes;
    for (const std::uint64_t length : tensor.shape) {
      std::cout << ' ' << length;
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    print(rung::outline_model(count > 1 ? arguments[1] : ""));
    return 0;
  } catch (const rung::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
