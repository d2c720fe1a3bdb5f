#include "local/call_parser.h"

#include <utility>

#include "local/answer_reader.h"

namespace rung {
namespace {

[[noreturn]] void fail_on_malformed_call() {
  fail(ErrorKind::kInvalidRequest,
       "the answer began like a tool call but was none. Use a format that cannot look like one.");
}

}  // namespace

CallParser::CallParser(const CallForm& form, const CallableTools& tools)
    : form_(&form), tools_(&tools) {}

std::vector<CallPiece> CallParser::push(std::string_view bytes) {
  for (const char byte : bytes) {
    read(byte);
  }
  return std::exchange(pieces_, {});
}

void CallParser::enter(State state) {
  state_ = state;
  automaton_state_ = 0;
  pending_.clear();
  is_in_string_ = false;
}

void CallParser::read(char byte) {
  switch (state_) {
    case State::kBeforeName:
      return read_before_name(byte);
    case State::kName:
      return read_name(byte);
    case State::kBeforeArguments:
      return read_before_arguments(byte);
    case State::kJson:
      return read_json(byte);
    case State::kBeforeMember:
      return read_before_member(byte);
    case State::kMemberName:
      return read_member_name(byte);
    case State::kMemberValue:
      return read_member_value(byte);
    case State::kAfterJsonValue:
      pending_ += byte;
      if (pending_.ends_with(form_->tags->after_value)) {
        enter(State::kBeforeMember);
      }
      return;
    case State::kEnded:
      return;
  }
}

void CallParser::read_before_name(char byte) {
  const Automaton& expected = tool_ == nullptr ? form_->before_first_name : form_->before_next_name;
  automaton_state_ = expected.step(automaton_state_, static_cast<unsigned char>(byte));
  if (automaton_state_ == Automaton::kDead) {
    if (tool_ == nullptr) {
      fail_on_malformed_call();
    }
    enter(State::kEnded);  // this is the form's ending
  } else if (expected.states()[automaton_state_].accepts) {
    enter(State::kName);
  }
}

void CallParser::read_name(char byte) {
  if (is_name_character(byte)) {
    pending_ += byte;
    return;
  }
  const auto tool = tools_->find(pending_);
  if (tool == tools_->end()) {
    fail_on_malformed_call();
  }
  tool_ = &tool->second;
  pieces_.push_back({.name = pending_});
  enter(State::kBeforeArguments);
  read(byte);
}

void CallParser::read_before_arguments(char byte) {
  const Automaton& expected = form_->before_arguments;
  automaton_state_ = expected.step(automaton_state_, static_cast<unsigned char>(byte));
  if (automaton_state_ == Automaton::kDead) {
    fail_on_malformed_call();
  }
  if (expected.states()[automaton_state_].accepts) {
    has_members_ = false;
    enter(form_->tags ? State::kBeforeMember : State::kJson);
  }
}

/// Copies one object or array.
void CallParser::read_json(char byte) {
  if (json_depth_ == 0 && byte != '{' && byte != '[') {
    if (byte != ' ') {
      fail_on_malformed_call();
    }
    return;
  }
  write({&byte, 1});
  if (is_in_string_) {
    is_in_string_ = is_escaped_ || byte != '"';
    is_escaped_ = !is_escaped_ && byte == '\\';
  } else if (byte == '"') {
    is_in_string_ = true;
  } else if (byte == '{' || byte == '[') {
    ++json_depth_;
  } else if ((byte == '}' || byte == ']') && --json_depth_ == 0) {
    enter(form_->tags ? State::kAfterJsonValue : State::kBeforeName);
  }
}

void CallParser::read_before_member(char byte) {
  pending_ += byte;
  if (pending_ == form_->tags->before_name) {
    enter(State::kMemberName);
  } else if (!form_->tags->before_name.starts_with(pending_)) {
    write(has_members_ ? "}" : "{}");
    const std::string after_arguments = pending_;
    enter(State::kBeforeName);
    for (const char again : after_arguments) {
      read(again);
    }
  }
}

void CallParser::read_member_name(char byte) {
  const std::string_view after_name = form_->tags->after_name;
  pending_ += byte;
  if (!pending_.ends_with(after_name)) {
    return;
  }
  pending_.resize(pending_.size() - after_name.size());
  const auto declared = tool_->declared.find(pending_);
  value_kind_ = declared == tool_->declared.end() ? &tool_->other : &declared->second;
  write(std::exchange(has_members_, true) ? ", \"" : "{\"");
  write_escaped(pending_);
  write("\": ");
  enter(State::kMemberValue);
}

/// A value is held back for as long as it may be JSON. Once it must be a string, it is streamed.
void CallParser::read_member_value(char byte) {
  const Automaton& json_texts = value_kind_->json_texts;
  if (pending_.empty() && !is_in_string_ && (byte == '{' || byte == '[') &&
      json_texts.accepts({&byte, 1})) {
    enter(State::kJson);
    return read(byte);
  }
  pending_ += byte;
  const std::string_view after_value = form_->tags->after_value;
  const bool has_ended = pending_.ends_with(after_value);
  const std::size_t length =
      pending_.size() - (has_ended ? after_value.size() : count_started(pending_, after_value));
  const std::string_view value = std::string_view(pending_).substr(0, length);
  if (!is_in_string_) {
    if (has_ended && json_texts.accepts(value)) {
      write(value);
      return enter(State::kBeforeMember);
    }
    if (!has_ended && json_texts.walk(value) != Automaton::kDead) {
      return;
    }
    is_in_string_ = true;
    write("\"");
  }
  write_escaped(value);
  pending_.erase(0, length);
  if (has_ended) {
    write("\"");
    enter(State::kBeforeMember);
  }
}

void CallParser::write(std::string_view json) {
  if (pieces_.empty()) {
    pieces_.emplace_back();
  }
  pieces_.back().arguments += json;
}

void CallParser::write_escaped(std::string_view text) {
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') {
      write(std::string{'\\', byte});
    } else if (byte == '\n' || byte == '\t') {
      write(byte == '\n' ? "\\n" : "\\t");
    } else if (static_cast<unsigned char>(byte) < ' ') {
      write(fmt::format("\\u{:04x}", static_cast<int>(byte)));
    } else {
      write({&byte, 1});
    }
  }
}

}  // namespace rung
