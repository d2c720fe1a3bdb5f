#include "text/jinja/object.h"

#include <utility>

#include "text/jinja/print.h"

namespace rung::jinja {
namespace {

// About what the largest kind of object takes, with its closure.
constexpr std::size_t kObjectBytes = 384;

class Function : public Object {
 public:
  Function(std::function<Value(const Arguments&)> body, const Value& held)
      : Object(held), body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

}  // namespace

Object::Object(const Value& held) : depth_(checked_depth(held.depth() + 1)) {
  Budget::spend(4);
  charge_.set(kObjectBytes);
}

std::optional<Value> Object::attribute(const Text& /*name*/) {
  return std::nullopt;
}

Value Object::call(const Arguments& /*arguments*/) {
  fault("a {} cannot be called", type_name());
}

Value make_function(std::function<Value(const Arguments&)> body, const Value& held) {
  return std::make_shared<Function>(std::move(body), held);
}

std::optional<Value> Namespace::attribute(const Text& name) {
  const Value* member = members_->find(name);
  return member ? std::optional(*member) : std::nullopt;
}

void Namespace::set(const Value& name, Value value) {
  if (name.if_text() && name.text().view().starts_with('_')) {
    fault("a namespace cannot hold {}, which starts with an underscore", quote(name.text().view()));
  }
  members_->set(name, std::move(value));
}

NamespacePool::~NamespacePool() {
  for (const std::shared_ptr<Namespace>& space : namespaces_) {
    space->members_.reset();
  }
}

std::shared_ptr<Namespace> NamespacePool::create() {
  if (namespaces_.size() >= next_sweep_) {
    std::erase_if(namespaces_, [](const auto& space) { return space.use_count() == 1; });
    next_sweep_ = 2 * namespaces_.size() + 16;
  }
  return namespaces_.emplace_back(std::make_shared<Namespace>());
}

}  // namespace rung::jinja
