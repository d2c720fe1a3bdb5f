#include "grammar/schema/document.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "grammar/time_limit.h"

namespace rung::schema {
namespace {

constexpr std::size_t kMaxSchemaBytes = 1 << 20;
constexpr std::size_t kMaxUriBytes = 2048;

constexpr std::string_view kHoldData[] = {"const", "default", "enum", "example", "examples"};
constexpr std::string_view kHoldNamedSchemas[] = {
    "$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"};

std::string_view text_of(Node node) {
  return node != nullptr && node->is_string() ? node->get_ref<const std::string&>()
                                              : std::string_view();
}

/// Neither has a fragment.
std::string join_uri(const std::string& base, std::string_view relative) {
  if (base.size() + relative.size() > kMaxUriBytes) {
    fail(ErrorKind::kInvalidRequest, "it has an `$id` or `$ref` of over {} bytes", kMaxUriBytes);
  }
  if (relative.empty() || relative.find(':') < relative.find('/')) {
    return relative.empty() ? base : std::string(relative);
  }
  const std::size_t host = base.find("://");
  const std::size_t path =
      host == std::string::npos ? 0 : std::min(base.find('/', host + 3), base.size());
  const std::filesystem::path folder = std::filesystem::path(base.substr(path)).parent_path();
  return base.substr(0, path) + ("/" / folder / relative).lexically_normal().string();
}

std::string decode_percents(std::string_view text) {
  std::string decoded;
  for (; !text.empty(); text.remove_prefix(1)) {
    unsigned byte = static_cast<unsigned char>(text.front());
    if (byte == '%' && text.size() > 2 &&
        std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ec == std::errc()) {
      text.remove_prefix(2);
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

Node follow_pointer(Node start, const std::string& pointer) {
  try {
    return &start->at(OrderedJson::json_pointer(pointer));
  } catch (const OrderedJson::exception&) {
    return nullptr;
  }
}

bool find_path(Node from, Node wanted, OrderedJson::json_pointer& path) {
  if (from == wanted || !from->is_structured()) {
    return from == wanted;
  }
  for (const auto& entry : from->items()) {
    path.push_back(entry.key());
    if (find_path(&entry.value(), wanted, path)) {
      return true;
    }
    path.pop_back();
  }
  return false;
}

}  // namespace

Node find_member(Node node, std::string_view key) {
  if (node != nullptr && node->is_object()) {
    for (const auto& [name, value] : node->get_ref<const OrderedJson::object_t&>()) {
      if (name == key) {
        return &value;
      }
    }
  }
  return nullptr;
}

Document::Document(std::string_view text) {
  if (text.size() > kMaxSchemaBytes) {
    fail(ErrorKind::kInvalidRequest, "it is too large: {} bytes, and the limit is {}", text.size(),
         kMaxSchemaBytes);
  }
  root_ = std::make_unique<OrderedJson>(parse_ordered_json(text, "it", ErrorKind::kInvalidRequest));
  is_old_draft_ = text_of(find_member(root(), "$schema")).find("draft-0") != std::string::npos;
  named_[""] = root();
  index_schema(root(), "");
}

Document::~Document() = default;

void Document::index_schema(Node node, std::string base) {
  stop_if_abandoned();
  if (node->is_array()) {
    for (const OrderedJson& item : *node) {
      index_schema(&item, base);
    }
  }
  if (!node->is_object()) {
    return;
  }
  const Node reference = find_member(node, "$ref");
  std::string_view id = text_of(find_member(node, "$id"));
  id = id.empty() && is_old_draft_ ? text_of(find_member(node, "id")) : id;
  if (!id.empty() && (reference == nullptr || !is_old_draft_ || node == root())) {
    const std::size_t hash = std::min(id.find('#'), id.size());
    base = join_uri(base, id.substr(0, hash));
    named_.emplace(base, node);
    named_.emplace(base + std::string(id.substr(hash)), node);
  }
  for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
    if (const std::string_view anchor = text_of(find_member(node, keyword)); !anchor.empty()) {
      named_.emplace(fmt::format("{}#{}", base, anchor), node);
    }
  }
  if (reference != nullptr) {
    bases_[reference] = base;
  }
  for (const auto& [key, value] : node->get_ref<const OrderedJson::object_t&>()) {
    if (std::ranges::count(kHoldNamedSchemas, key) > 0 && value.is_object()) {
      for (const OrderedJson& named : value) {
        index_schema(&named, base);
      }
    } else if (std::ranges::count(kHoldData, key) == 0) {
      index_schema(&value, base);
    }
  }
}

Node Document::resolve(Node reference) const {
  if (!reference->is_string()) {
    refuse(reference, "a string");
  }
  const std::string_view text = text_of(reference);
  const std::size_t hash = std::min(text.find('#'), text.size());
  const auto base = bases_.find(reference);
  const std::string uri = join_uri(base == bases_.end() ? "" : base->second, text.substr(0, hash));
  const auto resource = named_.find(uri);
  if (resource == named_.end()) {
    return nullptr;
  }
  const std::string fragment = decode_percents(text.substr(std::min(hash + 1, text.size())));
  Node target = nullptr;
  if (fragment.empty() || fragment.front() == '/') {
    target = follow_pointer(resource->second, fragment);
  } else if (const auto anchored = named_.find(uri + "#" + fragment); anchored != named_.end()) {
    target = anchored->second;
  }
  if (target == nullptr) {
    refuse(reference, fmt::format("a reference to a schema, but there is no `{}`", text));
  }
  return target;
}

std::string Document::place_of(Node node) const {
  OrderedJson::json_pointer path;
  find_path(root(), node, path);
  return "#" + path.to_string();
}

void Document::refuse(Node node, std::string_view expected) const {
  fail(ErrorKind::kInvalidRequest, "`{:.300}` must be {:.300}", place_of(node), expected);
}

}  // namespace rung::schema
