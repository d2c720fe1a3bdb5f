// What a model remembers of one conversation: its keys and values, in pages.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace rung {

enum class KvType { kF16, kQ8 };

class Buffer;
struct KvLayout;

inline constexpr int kPageTokens = 64;

/// Every layer's keys and values for kPageTokens positions. A page is copied before it is written
/// if anyone else holds it, so another thread may read one that it holds.
using KvPage = std::shared_ptr<Buffer>;

/// A copy is a checkpoint: it shares every page. To go back, assign the checkpoint.
///
/// `truncate` and `restore` rely on every layer's keeping all of its positions, as sliding-window
/// layers here do too. A recurrent layer can only go back to a checkpoint.
class Sequence {
 public:
  explicit Sequence(const KvLayout& layout);

  /// The number of tokens, which is also the next token's position.
  int length() const { return layer_lengths_.back(); }

  /// Memory in its pages, shared or not.
  std::uint64_t bytes() const;

  const std::vector<KvPage>& pages() const { return pages_; }

  /// Forgets the tokens from position `length` on, if there are any.
  void truncate(int length);

  /// Becomes the first `length` tokens in `pages`, which the same model filled.
  void restore(std::vector<KvPage> pages, int length);

 private:
  friend class KvAppend;

  std::vector<KvPage> pages_;
  /// They differ only while a prompt is going through a range of layers at a time.
  std::vector<int> layer_lengths_;
};

}  // namespace rung
