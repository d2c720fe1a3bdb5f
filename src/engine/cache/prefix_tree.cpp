#include "engine/cache/prefix_tree.h"

#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace rung {
namespace {

bool starts_with(std::span<const Token> tokens, std::span<const Token> start) {
  return std::cmp_equal(common_length(tokens, start), start.size());
}

}  // namespace

PrefixTree::PrefixTree(MemoryBudget& budget) : budget_(budget) {
  budget_.add_reclaimable(*this);
}

PrefixTree::~PrefixTree() {
  budget_.remove_reclaimable(*this);
}

bool PrefixTree::TokenOrder::operator()(std::span<const Token> left,
                                        std::span<const Token> right) const {
  return std::ranges::lexicographical_compare(left, right);
}

Prefix PrefixTree::find(const std::string& scope, std::span<const Token> tokens) const {
  const std::lock_guard lock(mutex_);
  Prefix prefix;
  const auto root = roots_.find(scope);
  const Children* children = root != roots_.end() ? &root->second : nullptr;
  while (children != nullptr && !children->empty()) {
    const std::span<const Token> wanted = tokens_of_page(tokens, prefix.pages.size());
    // The keys are sorted, so the closest is on one side or the other of where `wanted` would be.
    auto closest = children->lower_bound(wanted);
    int length = closest != children->end() ? common_length(closest->first, wanted) : 0;
    if (closest != children->begin() && common_length(std::prev(closest)->first, wanted) > length) {
      --closest;
      length = common_length(closest->first, wanted);
    }
    if (length == 0) {
      break;
    }
    prefix.pages.push_back(closest->second->page);
    prefix.length += length;
    children = length == kPageTokens ? &closest->second->children : nullptr;
  }
  return prefix;
}

PrefixTree::NodeHandle PrefixTree::find_or_add(Children& siblings, std::span<const Token> tokens,
                                               const KvPage& page) {
  const auto next = siblings.lower_bound(tokens);
  if (next != siblings.end() && starts_with(next->first, tokens)) {
    return next->second;
  }
  if (next != siblings.begin() && starts_with(tokens, std::prev(next)->first)) {
    remove(std::prev(next)->second);  // the same page, when it was less full
  }
  const auto node = nodes_.insert(nodes_.end(), {.page = page, .siblings = &siblings});
  node->entry = siblings.emplace(std::vector(tokens.begin(), tokens.end()), node).first;
  return node;
}

void PrefixTree::insert(const std::string& scope, std::span<const Token> tokens,
                        std::span<const KvPage> pages, std::uint64_t max_bytes) {
  const std::size_t count = divide_up(tokens.size(), kPageTokens);
  RUNG_CHECK(count > 0 && count <= pages.size());
  const std::lock_guard lock(mutex_);
  Children* siblings = &roots_[scope];
  auto parent = nodes_.end();
  for (std::size_t index = 0; index < count; ++index) {
    const auto node = find_or_add(*siblings, tokens_of_page(tokens, index), pages[index]);
    nodes_.splice(index == 0 ? nodes_.begin() : std::next(parent), nodes_, node);
    parent = node;
    siblings = &node->children;
  }
  while (nodes_.size() > std::max<std::uint64_t>(count, max_bytes / pages.front()->size())) {
    remove(std::prev(nodes_.end()));
  }
  std::erase_if(roots_, [](const auto& root) { return root.second.empty(); });
}

std::uint64_t PrefixTree::reclaimable_bytes() const {
  const std::lock_guard lock(mutex_);
  std::uint64_t bytes = 0;
  for (const Node& node : nodes_) {
    bytes += node.page.use_count() == 1 ? node.page->size() : 0;
  }
  return bytes;
}

bool PrefixTree::give_back() {
  const std::lock_guard lock(mutex_);
  const bool had_any = !nodes_.empty();
  for (bool has_freed = false; !has_freed && !nodes_.empty();) {
    has_freed = nodes_.back().page.use_count() == 1;
    remove(std::prev(nodes_.end()));
  }
  return had_any;
}

void PrefixTree::remove(NodeHandle leaf) {
  RUNG_CHECK(leaf->children.empty());
  leaf->siblings->erase(leaf->entry);
  nodes_.erase(leaf);
}

}  // namespace rung
