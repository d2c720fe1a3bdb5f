// Sends each request to the backend that its `model` names, and says why in the receipt.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/backend.h"
#include "config/config.h"

namespace rung {

/// Add every name first. After that it is safe on any thread.
class Router final : public Backend {
 public:
  /// Requests may give `name`, or `model` as the user typed it. `auto` goes to the first backend
  /// added. `backend` must outlive the router. Both functions throw kUsage if the name is taken.
  void add_backend(const std::string& name, const std::string& model, Backend& backend);
  void add_role(const RoleConfig& role);

  /// The backends, then the roles.
  std::vector<std::string> names() const;

  /// The listed name that a request for `model` goes by. Throws kNotFound, with the known names.
  std::string resolve(std::string_view model) const;

  void generate(Request request, EventSink sink, std::stop_token stop) override;

 private:
  struct Route {
    std::string name;
    /// Empty for a role.
    std::string model;
    Backend* backend = nullptr;
    std::string reason;
  };

  void add(Route route);
  Route find(std::string_view model) const;

  std::vector<Route> routes_;
};

}  // namespace rung
