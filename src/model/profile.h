// Where a forward pass spends its time, for `rung bench --profile`.
#pragma once

#include <chrono>
#include <string_view>
#include <vector>

namespace rung {

struct Work {
  double bytes = 0;       // of weights or KV cache read
  double operations = 0;  // a multiply-add counts as two

  Work& operator+=(const Work& other) {
    bytes += other.bytes;
    operations += other.operations;
    return *this;
  }
};

struct OperationCost {
  std::string_view name;
  double seconds = 0;
  Work work;
};

/// Operations in the order that they first ran.
class Profile {
 public:
  const std::vector<OperationCost>& operations() const { return operations_; }
  void add(std::string_view name, double seconds, Work work);

 private:
  friend class ProfileScope;

  std::vector<OperationCost> operations_;
  bool has_open_scope_ = false;
};

/// Adds the time until it is destroyed to a profile. With no profile, or inside another scope,
/// it does nothing.
class ProfileScope {
 public:
  /// `name` must be a literal.
  ProfileScope(Profile* profile, std::string_view name, Work work = {});
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  ~ProfileScope();

 private:
  Profile* profile_;
  std::string_view name_;
  Work work_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace rung
