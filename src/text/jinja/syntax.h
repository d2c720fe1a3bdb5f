// The tree of a parsed template. Nothing changes it, so threads can share it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "text/jinja/arguments.h"
#include "text/jinja/compare.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace rung::jinja {

/// A variable's place in Program::names.
using NameId = std::uint32_t;

/// The variables that the language itself sets come first.
inline constexpr NameId kLoopName = 0;
inline constexpr NameId kCallerName = 1;
inline constexpr NameId kVarargsName = 2;
inline constexpr NameId kKwargsName = 3;

struct Expression {
  /// Each comment gives the operands.
  enum class Kind {
    kConstant,     // none; the value is `constant`
    kVariable,     // none; the variable is `name`
    kBlockText,    // none; stands for the body in a `filter` or `set` block's filters
    kList,         // the items
    kTuple,        // the items
    kDict,         // key, value, key, value...
    kAttribute,    // subject; the name is `constant`
    kItem,         // subject, key
    kSlice,        // subject, start, stop, step
    kNot,          // operand
    kNegative,     // operand
    kPositive,     // operand
    kAnd,          // left, right
    kOr,           // left, right
    kBinary,       // left, right; see `operation`
    kComparison,   // one more than there are `comparisons`
    kConditional,  // condition, value if true, value if false
    kCall,         // function, arguments...
    kFilter,       // subject, arguments...; see `builtin`, and the name is `constant`
    kTest,         // the same
    // These appear only as arguments.
    kNamed,        // value; the name is `constant`
    kSpread,       // what follows `*`
    kSpreadNamed,  // what follows `**`
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  /// The levels of the tree from here down, which the parser limits.
  int height = 1;
  std::vector<Expression> operands;
  Value constant;
  NameId name = 0;
  Operator operation = Operator::kAdd;
  std::vector<Comparison> comparisons;
  /// Null for an unknown name, which inside a condition is an error only once it is reached.
  const Builtin* builtin = nullptr;
};

struct Statement;
using Block = std::vector<Statement>;

struct Macro {
  struct Input {
    NameId name = 0;
    std::optional<Expression> fallback;
  };

  std::vector<Input> inputs;
  Block body;
  /// A macro accepts these only if its body mentions them.
  bool takes_caller = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

struct Statement {
  /// Each comment gives the expressions, then the blocks. A target is a variable, a namespace's
  /// attribute, or a tuple of targets.
  enum class Kind {
    kOutput,       // value
    kIf,           // the conditions; a block for each, and perhaps one more for `else`
    kFor,          // target, items, and perhaps a condition; body, and what follows `else`
    kSet,          // target, value
    kSetBlock,     // target, filters over kBlockText; body
    kFilterBlock,  // filters over kBlockText; body
    kWith,         // target, value, target, value...; body
    kMacro,        // the variable that names `macro`
    kCallBlock,    // the call, which gets `macro` as its `caller`
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kOutput;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::unique_ptr<Macro> macro;
  bool is_recursive = false;
};

struct Program {
  std::vector<Text> names;
  Block body;
};

}  // namespace rung::jinja
