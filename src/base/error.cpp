#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace rung {

void abort_on_broken_invariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "internal error: %s:%d: `%s` does not hold. Please report this.\n", file,
               line, condition);
  std::abort();
}

}  // namespace rung
