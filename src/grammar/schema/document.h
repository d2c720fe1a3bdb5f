// A parsed schema: its draft, and where its references lead.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.h"

namespace rung::schema {

/// A value inside a Document, which must outlive it.
using Node = const OrderedJson*;

/// Null unless `node` is an object with that member.
Node find_member(Node node, std::string_view key);

class Document {
 public:
  explicit Document(std::string_view text);
  ~Document();

  Node root() const { return root_.get(); }

  /// Up to draft 7, the keywords beside a `$ref` do not count.
  bool ignores_siblings_of_ref() const { return is_old_draft_; }

  /// What the string `reference` leads to, or null if that is in another document. Nothing is ever
  /// fetched. Throws if it leads nowhere.
  Node resolve(Node reference) const;

  /// A JSON pointer. It searches the whole document, so it is for messages.
  std::string place_of(Node node) const;

  /// Throws kInvalidRequest: `node` must be `expected`.
  [[noreturn]] void refuse(Node node, std::string_view expected) const;

 private:
  void index_schema(Node node, std::string base);

  std::unique_ptr<const OrderedJson> root_;
  bool is_old_draft_ = false;
  std::map<std::string, Node> named_;  // by `$id`, or by `$id#anchor`
  std::map<Node, std::string> bases_;  // of each reference
};

}  // namespace rung::schema
