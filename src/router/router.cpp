#include "router/router.h"

#include <algorithm>

#include "base/ascii.h"
#include "config/spelling.h"

namespace rung {
namespace {

/// Hugging Face ignores case, and a name with no quant means q8_0.
std::string canonical_name(std::string_view name) {
  constexpr std::string_view kDefaultQuant = ":q8_0";
  std::string canonical = ascii::lower(name);
  if (canonical.ends_with(kDefaultQuant)) {
    canonical.resize(canonical.size() - kDefaultQuant.size());
  }
  return canonical;
}

}  // namespace

void Router::add_backend(const std::string& name, const std::string& model, Backend& backend) {
  add({.name = name, .model = model, .backend = &backend, .reason = "requested by name"});
}

void Router::add_role(const RoleConfig& role) {
  add({.name = role.name,
       .backend = find(role.backends.front()).backend,
       .reason = fmt::format("first choice for the role {}", role.name)});
}

std::vector<std::string> Router::names() const {
  std::vector<std::string> listed(routes_.size());
  std::ranges::transform(routes_, listed.begin(), &Route::name);
  return listed;
}

std::string Router::resolve(std::string_view model) const {
  return find(model).name;
}

void Router::generate(Request request, EventSink sink, std::stop_token stop) {
  Route route;
  try {
    route = find(request.model);
  } catch (const Error& error) {
    sink(Failed{error});
    return;
  }
  auto add_reason = [sink = std::move(sink), reason = std::move(route.reason)](Event event) {
    if (auto* completed = std::get_if<Completed>(&event)) {
      completed->receipt.reason = reason;
    }
    sink(std::move(event));
  };
  route.backend->generate(std::move(request), std::move(add_reason), std::move(stop));
}

void Router::add(Route route) {
  if (std::ranges::find(routes_, route.name, &Route::name) != routes_.end()) {
    fail(ErrorKind::kUsage, "two models are named `{}`. Rename the one in the config.", route.name);
  }
  routes_.push_back(std::move(route));
}

Router::Route Router::find(std::string_view model) const {
  RUNG_CHECK(!routes_.empty());
  if (const auto exact = std::ranges::find(routes_, model, &Route::name); exact != routes_.end()) {
    return *exact;
  }
  const std::string wanted = canonical_name(model);
  if (model.empty() || wanted == kAutoModel) {
    Route first = routes_.front();
    first.reason = "auto takes the first model";
    return first;
  }
  for (const auto spelling : {&Route::name, &Route::model}) {
    for (const Route& route : routes_) {
      if (!wanted.empty() && canonical_name(route.*spelling) == wanted) {
        return route;
      }
    }
  }
  constexpr std::size_t kMaxQuotedBytes = 200;
  throw Error(ErrorKind::kNotFound,
              fmt::format("the model `{}` is not served here. Use `auto` or one of: {}.",
                          model.substr(0, kMaxQuotedBytes), list_names(names())),
              "model");
}

}  // namespace rung
