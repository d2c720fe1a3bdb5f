// Any bytes are either a GGUF whose tensors fit in it, or an Error.
#include "weights/gguf.h"
#include "weights/testing/fuzz_input.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    const rung::GgufFile file(rung::store_fuzz_input(data, size));
    rung::check_tensors_fit(file.tensors(), size);
  } catch (const rung::Error&) {
    return 0;
  }
  return 0;
}
