#include "base/metadata.h"

#include <type_traits>
#include <utility>

#include "base/error.h"

namespace rung {
namespace {

template <typename T>
constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

}  // namespace

void Metadata::set(std::string key, MetadataValue value) {
  entries_.insert_or_assign(std::move(key), std::move(value));
}

template <typename T>
const T* Metadata::find_exactly(std::string_view key, std::string_view expected) const {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) {
    return nullptr;
  }
  const T* value = std::get_if<T>(&entry->second);
  if (value == nullptr) {
    fail_on_type(key, expected);
  }
  return value;
}

std::optional<bool> Metadata::find_bool(std::string_view key) const {
  const bool* value = find_exactly<bool>(key, "true or false");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<std::int64_t> Metadata::find_integer(std::string_view key) const {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) {
    return std::nullopt;
  }
  const auto as_integer = [&]<typename T>(const T& value) -> std::int64_t {
    if constexpr (kIsInteger<T>) {
      if (std::in_range<std::int64_t>(value)) {
        return static_cast<std::int64_t>(value);
      }
    }
    fail_on_type(key, "an integer");
  };
  return std::visit(as_integer, entry->second);
}

std::optional<double> Metadata::find_number(std::string_view key) const {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) {
    return std::nullopt;
  }
  const auto as_number = [&]<typename T>(const T& value) -> double {
    if constexpr (kIsInteger<T> || std::is_floating_point_v<T>) {
      return static_cast<double>(value);
    }
    fail_on_type(key, "a number");
  };
  return std::visit(as_number, entry->second);
}

std::optional<std::string> Metadata::find_string(std::string_view key) const {
  const auto* value = find_exactly<std::string>(key, "a string");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

const std::vector<std::int32_t>* Metadata::find_integers(std::string_view key) const {
  return find_exactly<std::vector<std::int32_t>>(key, "a list of 32-bit integers");
}

const std::vector<float>* Metadata::find_numbers(std::string_view key) const {
  return find_exactly<std::vector<float>>(key, "a list of numbers");
}

const std::vector<std::string>* Metadata::find_strings(std::string_view key) const {
  return find_exactly<std::vector<std::string>>(key, "a list of strings");
}

std::int64_t Metadata::get_integer(std::string_view key) const {
  require(key);
  return *find_integer(key);
}

double Metadata::get_number(std::string_view key) const {
  require(key);
  return *find_number(key);
}

std::string Metadata::get_string(std::string_view key) const {
  require(key);
  return *find_string(key);
}

const std::vector<std::string>& Metadata::get_strings(std::string_view key) const {
  require(key);
  return *find_strings(key);
}

void Metadata::fail_on_type(std::string_view key, std::string_view expected) const {
  fail(ErrorKind::kBadFile, "{} is inconsistent: {} must be {}. Download or convert it again.",
       source_, key, expected);
}

void Metadata::require(std::string_view key) const {
  if (!contains(key)) {
    fail(ErrorKind::kBadFile, "{} is inconsistent: it has no {}. Download or convert it again.",
         source_, key);
  }
}

}  // namespace rung
