// What a model remembers of one conversation: its keys and values, in pages.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace rung {

enum class KvType { kF16, kQ8 };

class Buffer;
struct KvLayout;

/// A copy is a checkpoint: it shares every page, and a shared page is copied before it is written.
/// To go back, assign the checkpoint. That will hold for recurrent layers too, where cutting a
/// sequence short cannot.
class Sequence {
 public:
  explicit Sequence(const KvLayout& layout);

  /// The number of tokens, which is also the next token's position.
  int length() const { return layer_lengths_.back(); }

  /// Memory in its pages, shared or not.
  std::uint64_t bytes() const;

 private:
  friend class KvAppend;

  std::vector<std::shared_ptr<Buffer>> pages_;
  /// They differ only while a prompt is going through a range of layers at a time.
  std::vector<int> layer_lengths_;
};

}  // namespace rung
