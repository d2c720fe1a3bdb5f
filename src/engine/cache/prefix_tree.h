// The prefix cache's part in RAM: a tree over token ids, with one KV page in each node.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/memory.h"
#include "engine/cache/prefix.h"

namespace rung {

/// Each scope has a root of its own. Pages are shared with sequences, never copied, and give way
/// to any other use of the budget. Thread-safe.
class PrefixTree : public Reclaimable {
 public:
  explicit PrefixTree(MemoryBudget& budget);
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;
  ~PrefixTree() override;

  /// The longest start of `tokens` that is here, to the token.
  Prefix find(const std::string& scope, std::span<const Token> tokens) const;

  /// `pages` hold `tokens`, and perhaps more. Then drops the pages that were least recently
  /// inserted until `max_bytes` are left, but never these.
  void insert(const std::string& scope, std::span<const Token> tokens,
              std::span<const KvPage> pages, std::uint64_t max_bytes);

  std::uint64_t reclaimable_bytes() const override;

  /// Drops pages until one has come free or none is left. Returns whether it dropped any.
  bool give_back() override;

 private:
  struct Node;
  using NodeHandle = std::list<Node>::iterator;

  struct TokenOrder {
    using is_transparent = void;
    bool operator()(std::span<const Token> left, std::span<const Token> right) const;
  };

  /// By the tokens of their pages. No key is the start of another.
  using Children = std::map<std::vector<Token>, NodeHandle, TokenOrder>;

  struct Node {
    KvPage page;
    Children* siblings = nullptr;
    Children::iterator entry;  // its own, among `siblings`
    Children children;         // none unless the page is full
  };

  NodeHandle find_or_add(Children& siblings, std::span<const Token> tokens, const KvPage& page);
  void remove(NodeHandle leaf);

  MemoryBudget& budget_;
  mutable std::mutex mutex_;
  std::map<std::string, Children> roots_;
  /// Most recent first, and each before its children. So the last one is always a leaf.
  std::list<Node> nodes_;
};

}  // namespace rung
