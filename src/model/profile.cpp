#include "model/profile.h"

#include <algorithm>

namespace rung {

void Profile::add(std::string_view name, double seconds, Work work) {
  auto cost = std::find_if(operations_.begin(), operations_.end(),
                           [name](const OperationCost& known) { return known.name == name; });
  if (cost == operations_.end()) {
    cost = operations_.insert(cost, {.name = name});
  }
  cost->seconds += seconds;
  cost->work += work;
}

ProfileScope::ProfileScope(Profile* profile, std::string_view name, Work work)
    : profile_(profile != nullptr && !profile->has_open_scope_ ? profile : nullptr),
      name_(name),
      work_(work) {
  if (profile_ != nullptr) {
    profile_->has_open_scope_ = true;
    start_ = std::chrono::steady_clock::now();
  }
}

ProfileScope::~ProfileScope() {
  if (profile_ != nullptr) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    profile_->add(name_, elapsed.count(), work_);
    profile_->has_open_scope_ = false;
  }
}

}  // namespace rung
