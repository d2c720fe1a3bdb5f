// What a dialect makes of a request body: the work to do, and how to write its reply.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/wire_error.h"
#include "chat/answer.h"
#include "chat/request.h"

namespace rung {

/// Writes the reply to one call, in that call's dialect.
class Encoder {
 public:
  virtual ~Encoder() = default;

  /// The body of an unstreamed reply.
  virtual std::string encode_answer(const Answer& answer) = 0;

  /// The body of a failure that came before any stream began.
  virtual std::string encode_error(const WireError& error) = 0;

  /// The next bytes of a stream, which may be none. It is given every event, from Accepted on.
  virtual std::string encode_event(const Event& event) = 0;

  /// Bytes that clients skip, sent while a stream has nothing else to say.
  virtual std::string_view keep_alive() const = 0;
};

struct Call {
  Request request;
  /// Each is answered like `request.prompt`, after it. Their choices are numbered on from its.
  std::vector<Prompt> further_prompts;
  bool is_streamed = false;
  std::unique_ptr<Encoder> encoder;
};

}  // namespace rung
