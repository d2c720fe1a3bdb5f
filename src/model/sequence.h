// What a model remembers of one conversation: its keys and values, in pages.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace rung {

enum class KvType { kF16, kQ8 };

class KvPage;
class KvPool;

/// A copy is a checkpoint: it shares every page, and a shared page is copied before it is written.
/// To go back, assign the checkpoint. That will hold for recurrent layers too, where cutting a
/// sequence short cannot.
class Sequence {
 public:
  explicit Sequence(std::shared_ptr<KvPool> pool);

  /// The number of tokens, which is also the next token's position.
  int length() const { return length_; }

  /// Memory in its pages, shared or not.
  std::uint64_t bytes() const;

 private:
  friend class KvWriter;

  std::shared_ptr<KvPool> pool_;
  std::vector<std::shared_ptr<KvPage>> pages_;
  int length_ = 0;
};

}  // namespace rung
