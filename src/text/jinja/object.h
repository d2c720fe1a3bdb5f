// Values with an identity: functions and namespaces, and the base of generators and loops.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "text/jinja/arguments.h"
#include "text/jinja/dict.h"
#include "text/jinja/value.h"

namespace rung::jinja {

class Object : public std::enable_shared_from_this<Object> {
 public:
  /// `held` stands for the values that the object keeps alive, which count towards its depth.
  explicit Object(const Value& held = None{});
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  virtual std::optional<Value> attribute(const Text& name);
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);

  int depth() const { return depth_; }

 private:
  int depth_;
  MemoryCharge charge_;
};

/// A macro, a global function or a method that is bound to `held`.
Value make_function(std::function<Value(const Arguments&)> body, const Value& held = None{});

/// The one value that a template can change, and so its way to carry state out of a loop.
class Namespace : public Object {
 public:
  std::string_view type_name() const override { return "Namespace"; }
  std::optional<Value> attribute(const Text& name) override;

  void set(const Value& name, Value value);
  const std::shared_ptr<Dict>& members() const { return members_; }

 private:
  friend class NamespacePool;

  std::shared_ptr<Dict> members_ = std::make_shared<Dict>();
};

/// Owns a render's namespaces. They can form cycles and chains of any length, which counted
/// references alone would leak, or overflow the stack in freeing.
class NamespacePool {
 public:
  NamespacePool() = default;
  NamespacePool(const NamespacePool&) = delete;
  NamespacePool& operator=(const NamespacePool&) = delete;
  ~NamespacePool();

  std::shared_ptr<Namespace> create();

 private:
  std::vector<std::shared_ptr<Namespace>> namespaces_;
  std::size_t next_sweep_ = 0;
};

}  // namespace rung::jinja
