#include "model/arch/family_keys.h"

#include <cmath>

#include "base/error.h"

namespace rung {

FamilyKeys::FamilyKeys(const Metadata& metadata)
    : metadata_(metadata), family_(metadata.get_string("general.architecture")) {}

std::string FamilyKeys::full_name(std::string_view key) const {
  return fmt::format("{}.{}", family_, key);
}

int FamilyKeys::size(std::string_view key, std::optional<int> fallback) const {
  constexpr std::int64_t kLargest = 1 << 24;
  const std::string name = full_name(key);
  if (fallback && !metadata_.contains(name)) {
    return *fallback;
  }
  const std::int64_t value = metadata_.get_integer(name);
  if (value < (fallback == 0 ? 0 : 1) || value > kLargest) {
    fail(ErrorKind::kBadFile, "{} is inconsistent: {} cannot be {}. Download or convert it again.",
         metadata_.source(), name, value);
  }
  return static_cast<int>(value);
}

double FamilyKeys::positive(std::string_view key, std::optional<double> fallback) const {
  const std::string name = full_name(key);
  if (fallback && metadata_.find_number(name).value_or(0) == 0) {
    return *fallback;
  }
  const double value = metadata_.get_number(name);
  if (!std::isfinite(value) || value <= 0) {
    fail(ErrorKind::kBadFile, "{} is inconsistent: {} cannot be {}. Download or convert it again.",
         metadata_.source(), name, value);
  }
  return value;
}

std::string FamilyKeys::text(std::string_view key, std::string_view fallback) const {
  return metadata_.find_string(full_name(key)).value_or(std::string(fallback));
}

void FamilyKeys::fail_as_unsupported(std::string_view feature) const {
  fail(ErrorKind::kUnsupported, "{} uses {}, which rung does not run yet. Choose another model.",
       metadata_.source(), feature);
}

}  // namespace rung
