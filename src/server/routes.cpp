#include "server/routes.h"

#include <ctime>

#include "api/fields.h"
#include "api/openai_reply.h"
#include "api/openai_request.h"
#include "base/ascii.h"
#include "base/log.h"
#include "base/metrics.h"
#include "server/exchange.h"
#include "server/responses.h"

namespace rung {
namespace {

constexpr std::size_t kLargeBodyBytes = 256 * kKiB;
constexpr std::string_view kModelPrefix = "/v1/models/";

void send_error(HttpReply& reply, const WireError& error) {
  reply.send(error_response(error, encode_openai_error(error)));
}

void send_refusal(HttpReply& reply, const HttpRefusal& refusal) {
  send_error(reply, {refusal.status, refusal.code, refusal.message});
}

/// Runs `action`, and sends whatever it throws as the response.
void report_failure(HttpReply& reply, const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    send_error(reply, to_wire_error(error));
  } catch (const std::bad_alloc&) {
    send_error(reply, to_wire_error({ErrorKind::kOutOfMemory, "the server is out of memory"}));
  } catch (const std::exception& error) {
    log_error("cannot answer a request: {}", error.what());
    send_error(reply, {500, "server_error", error.what()});
  }
}

/// Sends a 405 unless the request has this method. HEAD counts as GET.
bool require_method(const std::string& method, const HttpRequest& request, HttpReply& reply) {
  if (request.method == method || (method == "GET" && request.method == "HEAD")) {
    return true;
  }
  reply.add_headers({{"Allow", method == "GET" ? "GET, HEAD" : method}});
  send_error(reply, {405, "method_not_allowed",
                     fmt::format("{} takes {}, not {}", excerpt(request.path), method,
                                 excerpt(request.method))});
  return false;
}

}  // namespace

Routes::Routes(const Config& config, Router& router)
    : router_(router),
      access_(config, is_loopback_host(config.host)),
      start_time_(std::time(nullptr)),
      // A worker may wait seconds for a grammar to compile, so there are some to spare.
      small_bodies_(std::make_shared<WorkQueue>(8)),
      large_bodies_(std::make_shared<WorkQueue>(1)) {}

Routes::~Routes() {
  small_bodies_->stop();
  large_bodies_->stop();
}

HttpHandlers Routes::handlers() {
  return {
      .answer = [this](HttpRequest request,
                       const Reply& reply) { answer(std::move(request), reply); },
      .refuse =
          [this](const HttpRequest& request, const HttpRefusal& refusal, HttpReply& reply) {
            reply.add_headers(access_.cors_headers(request));
            send_refusal(reply, refusal);
          },
  };
}

void Routes::answer(HttpRequest request, const Reply& reply) {
  reply->add_headers(access_.cors_headers(request));
  if (const std::optional<HttpRefusal> refusal = access_.check(request)) {
    send_refusal(*reply, *refusal);
  } else if (request.method == "OPTIONS" && request.headers.contains("origin")) {
    reply->send({.status = 204});
  } else {
    report_failure(*reply, [&] { dispatch(std::move(request), reply); });
  }
}

void Routes::dispatch(HttpRequest request, const Reply& reply) {
  const std::string& path = request.path;
  if (path == "/v1/chat/completions") {
    generate(decode_chat_call, std::move(request), reply);
  } else if (path == "/v1/completions") {
    generate(decode_completion_call, std::move(request), reply);
  } else if (path == "/health") {
    if (require_method("GET", request, *reply)) {
      reply->send(json_response(R"({"status":"ok"})"));
    }
  } else if (path == "/metrics") {
    if (require_method("GET", request, *reply)) {
      reply->send({.headers = {{"Content-Type", kMetricsContentType}}, .body = render_metrics()});
    }
  } else if (path == "/v1/models" || path == kModelPrefix) {
    if (require_method("GET", request, *reply)) {
      reply->send(json_response(encode_openai_models(router_.names(), start_time_)));
    }
  } else if (path.starts_with(kModelPrefix)) {
    if (require_method("GET", request, *reply)) {
      const std::string name = router_.resolve(path.substr(kModelPrefix.size()));
      reply->send(json_response(encode_openai_model(name, start_time_)));
    }
  } else {
    fail(ErrorKind::kNotFound,
         "there is no route {}. This server has /v1/chat/completions, /v1/completions, /v1/models, "
         "/metrics and /health, so a client's base URL ends in /v1.",
         excerpt(path));
  }
}

void Routes::generate(Decoder decode, HttpRequest request, const Reply& reply) {
  if (!require_method("POST", request, *reply)) {
    return;
  }
  const std::string encoding = ascii::lower(request.header("content-encoding"));
  if (!encoding.empty() && encoding != "identity") {
    send_error(*reply, {415, "unsupported_encoding",
                        fmt::format("rung does not read a Content-Encoding of {}. Send the body "
                                    "uncompressed.",
                                    excerpt(encoding))});
    return;
  }
  const auto& workers = request.body.size() < kLargeBodyBytes ? small_bodies_ : large_bodies_;
  workers->post([this, decode, request = std::move(request), reply, workers] {
    if (!reply->stop_token().stop_requested()) {
      report_failure(*reply,
                     [&] { start_exchange(decode(request.body), router_, reply, workers); });
    }
  });
}

}  // namespace rung
