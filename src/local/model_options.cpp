#include "local/model_options.h"

#include "base/error.h"
#include "base/log.h"
#include "hub/settings.h"

namespace rung {

ModelOptions local_model_options(bool quantise_kv) {
  ModelOptions options = {.kv_type = quantise_kv ? KvType::kQ8 : KvType::kF16};
  try {
    options.experts.history_folder = store_folder() / "routing";
  } catch (const Error& error) {
    log_debug("routing is not remembered: {}", error.what());
  }
  return options;
}

}  // namespace rung
