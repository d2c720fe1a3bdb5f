#include "text/jinja/globals.h"

#include <array>
#include <ctime>
#include <string>

#include "base/utf8.h"
#include "text/jinja/iteration.h"
#include "text/jinja/print.h"

namespace rung::jinja {
namespace {

// The limit of Jinja's sandbox.
constexpr Integer kMaxRangeSize = 100'000;
// Keeps the step of any slice of a range within 32 bits.
constexpr Integer kMaxRangeBound = 1'000'000'000;
constexpr std::size_t kMaxRefusalBytes = 1000;
constexpr std::size_t kMaxTimeFormatBytes = 256;

Value range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind({{"start"}, {"stop", None{}}, {"step", 1}});
  const bool has_start = arguments.positional.size() > 1;
  const Integer start = has_start ? first.integer() : 0;
  const Integer stop = has_start ? second.integer() : first.integer();
  const Integer step = third.integer();
  if (step == 0 || !arguments.named.empty()) {
    fault("`range` takes no named arguments, and its step cannot be zero");
  }
  for (const Integer bound : {start, stop, step}) {
    if (bound < -kMaxRangeBound || bound > kMaxRangeBound) {
      fault("an argument of `range` is beyond {}", to_count(kMaxRangeBound));
    }
  }
  const std::size_t size = to_count((stop - start + step - (step > 0 ? 1 : -1)) / step);
  if (size > kMaxRangeSize) {
    fault("a range has more than {} items", to_count(kMaxRangeSize));
  }
  return Sequence::range(start, step, size);
}

// Gives `target` the entries that Python's `dict(...)` makes of `arguments`.
template <typename Target>
Value fill(const std::shared_ptr<Target>& target, const Arguments& arguments) {
  const auto [source] = Arguments{arguments.positional}.bind({{"source", Sequence()}});
  source.require_defined();
  Cursor pairs(source.if_dict() ? source.dict().view(Sequence::Kind::kItems) : source);
  while (const std::optional<Value> item = pairs.next()) {
    const Sequence pair = to_list(*item);
    if (pair.size() != 2) {
      fault("expected a key and a value, but got {} items", pair.size());
    }
    target->set(pair[0], pair[1]);
  }
  for (const auto& [name, value] : arguments.named) {
    target->set(name, value);
  }
  return target;
}

Value dict(const Arguments& arguments) {
  return fill(std::make_shared<Dict>(), arguments);
}

Value joiner(const Arguments& arguments) {
  const auto [separator] = arguments.bind({{"sep", ", "}});
  auto next = [separator, was_called = false](const Arguments& none) mutable {
    none.expect_none();
    return std::exchange(was_called, true) ? separator : Value("");
  };
  return make_function(next, separator);
}

class Cycler : public Object {
 public:
  explicit Cycler(const Sequence& items) : Object(items), items_(items) {}

  std::string_view type_name() const override { return "Cycler"; }

  std::optional<Value> attribute(const Text& name) override {
    if (name.view() == "current") {
      return items_[position_];
    }
    const bool resets = name.view() == "reset";
    if (!resets && name.view() != "next") {
      return std::nullopt;
    }
    const auto self = std::static_pointer_cast<Cycler>(shared_from_this());
    const auto move = [self, resets](const Arguments& arguments) {
      arguments.expect_none();
      const Value current = self->items_[self->position_];
      self->position_ = resets ? 0 : (self->position_ + 1) % self->items_.size();
      return resets ? None{} : current;
    };
    return make_function(move, self);
  }

 private:
  Sequence items_;
  std::size_t position_ = 0;
};

Value cycler(const Arguments& arguments) {
  if (arguments.positional.empty() || !arguments.named.empty()) {
    fault("`cycler` needs at least one item, and takes no named arguments");
  }
  return std::make_shared<Cycler>(arguments.positional);
}

Value raise_exception(const Arguments& arguments) {
  const auto [message] = arguments.bind({{"message"}});
  throw Refusal(ErrorKind::kInvalidRequest,
                repair_utf8(to_text(message).view().substr(0, kMaxRefusalBytes)));
}

Value strftime_now(const Arguments& arguments) {
  const auto [format] = arguments.bind({{"format"}});
  // The added dot tells an empty result from strftime's failure.
  std::string pattern = ".";
  pattern += format.text().view().substr(0, kMaxTimeFormatBytes);
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // Python's `datetime.now()` has no time zone, so `%z` and `%Z` are empty there.
  local.tm_isdst = -1;
  local.tm_zone = "";
  std::array<char, 4 * kMaxTimeFormatBytes> buffer{};
  const std::size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  if (size == 0 || format.text().size() > kMaxTimeFormatBytes) {
    fault("the format of `strftime_now` is too long");
  }
  Budget::spend(32 + size);
  TextBuilder result;
  result.append(repair_utf8({buffer.data() + 1, size - 1}), format.text().has_user_bytes());
  return result.text();
}

constexpr std::pair<std::string_view, Value (*)(const Arguments&)> kFunctions[] = {
    {"range", range},
    {"dict", dict},
    {"joiner", joiner},
    {"cycler", cycler},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
};

}  // namespace

std::optional<Value> find_global(std::string_view name, NamespacePool& namespaces) {
  if (name == "namespace") {
    return make_function(
        [&namespaces](const Arguments& arguments) { return fill(namespaces.create(), arguments); });
  }
  for (const auto& [known, function] : kFunctions) {
    if (known == name) {
      return make_function(function);
    }
  }
  return std::nullopt;
}

}  // namespace rung::jinja
