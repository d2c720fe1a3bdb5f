#include <strings.h>

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "kernels/sets.h"

namespace rung {

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> sets = {&scalar_kernels()};
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512vnni");
  if (has_avx2) {
    sets.push_back(&avx2_kernels());
  }
  if (has_avx2 && has_avx512) {
    sets.push_back(&avx512_kernels());
  }
#endif
  return sets;
}

const Kernels& chosen_kernels() {
  const std::vector<const Kernels*> sets = usable_kernels();
  const char* wanted = std::getenv("RUNG_ISA");
  if (wanted == nullptr || *wanted == '\0') {
    return *sets.back();
  }
  std::string names;
  for (const Kernels* set : sets) {
    if (strcasecmp(set->name, wanted) == 0) {
      return *set;
    }
    names += names.empty() ? "" : ", ";
    names += set->name;
  }
  fail(ErrorKind::kUsage,
       "RUNG_ISA={} is not a kernel set that this CPU runs. Unset it, or choose from: {}.", wanted,
       names);
}

}  // namespace rung
