#include "api/wire_error.h"

namespace rung {

WireError to_wire_error(const Error& error) {
  const auto with = [&error](int status, const char* code) {
    return WireError{status, code, error.what(), error.parameter()};
  };
  switch (error.kind()) {
    case ErrorKind::kUsage:
    case ErrorKind::kInvalidRequest:
      return with(400, "invalid_request");
    case ErrorKind::kContextLength:
      return with(400, "context_length_exceeded");
    case ErrorKind::kUnsupported:
      return with(400, "unsupported_parameter");
    case ErrorKind::kNotFound:
      return with(404, error.parameter() == "model" ? "model_not_found" : "not_found");
    case ErrorKind::kTooLarge:
      return with(413, "request_too_large");
    case ErrorKind::kBusy:
      return with(429, "server_busy");
    case ErrorKind::kBadFile:
      return with(500, "bad_model_file");
    case ErrorKind::kNumeric:
      return with(500, "non_finite_logits");
    case ErrorKind::kIo:
      return with(500, "io_error");
    case ErrorKind::kNetwork:
      return with(502, "network_error");
    case ErrorKind::kOutOfMemory:
      return with(503, "out_of_memory");
    case ErrorKind::kCancelled:
      return with(503, "cancelled");
  }
  return with(500, "server_error");
}

}  // namespace rung
