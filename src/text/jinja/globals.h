// The functions that every template can call: Jinja's own, and those that transformers adds.
#pragma once

#include <optional>
#include <string_view>

#include "base/error.h"
#include "text/jinja/object.h"

namespace rung::jinja {

/// What `raise_exception` throws: the template works, and does not accept this conversation.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// `namespaces` must outlive the function.
std::optional<Value> find_global(std::string_view name, NamespacePool& namespaces);

}  // namespace rung::jinja
