#include "hub/resolve.h"

#include "base/error.h"
#include "hub/model_name.h"

namespace rung {

ResolvedModel resolve_model(std::string_view model, ThreadPool& /*pool*/) {
  const ModelName name = parse_model_name(model);
  if (name.kind != ModelName::Kind::kFile) {
    fail(ErrorKind::kNotFound, "{} is not a .gguf file on this machine", model);
  }
  const std::filesystem::path path = name.source;
  return {.name = path.stem().string(), .path = path};
}

}  // namespace rung
