// The variables of a template, or of one pass through a loop, a macro or a block.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "text/jinja/syntax.h"

namespace rung::jinja {

/// Lives on the stack. Setting a variable never reaches an outer scope.
class Scope {
 public:
  /// The outermost scope, with a value for every name.
  explicit Scope(std::vector<Value> globals) : globals_(std::move(globals)) {}
  explicit Scope(Scope* parent) : parent_(parent) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const Value& get(NameId name) {
    Scope* scope = this;
    Value* value = nullptr;
    while ((value = scope->find(name)) == nullptr) {
      scope = scope->parent_;
    }
    return *value;
  }

  void set(NameId name, Value value) {
    if (Value* existing = find(name)) {
      *existing = std::move(value);
      return;
    }
    locals_.emplace_back(name, std::move(value));
    charge_.set(locals_.capacity() * sizeof(locals_[0]));
  }

  /// For a macro to find where it was defined. It expires with the scope: were it to keep the
  /// scope alive, the two would form a cycle.
  std::weak_ptr<Scope*> handle() {
    if (!handle_) {
      handle_ = std::make_shared<Scope*>(this);
    }
    return handle_;
  }

 private:
  Value* find(NameId name) {
    if (parent_ == nullptr) {
      return &globals_[name];
    }
    Budget::spend(locals_.size() / 16);
    for (auto& [local, value] : locals_) {
      if (local == name) {
        return &value;
      }
    }
    return nullptr;
  }

  Scope* parent_ = nullptr;
  std::vector<Value> globals_;
  std::vector<std::pair<NameId, Value>> locals_;
  std::shared_ptr<Scope*> handle_;
  MemoryCharge charge_;
};

}  // namespace rung::jinja
