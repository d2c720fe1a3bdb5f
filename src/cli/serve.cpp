// `rung serve`: loads the models, and answers HTTP requests until a signal says to stop.
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "config/address.h"
#include "config/config.h"
#include "config/spelling.h"
#include "local/local_backend.h"
#include "net/http_server.h"
#include "router/router.h"
#include "server/routes.h"

namespace rung {
namespace {

struct ServeFlags {
  // An empty `kv` tells "not given" from "f16", which would override the config.
  ModelFlags model = {.kv = ""};
  std::string config_path;
  std::string host;
  std::optional<int> port;
  bool allow_unauthenticated = false;
};

/// The config file, if any, with the flags laid over it.
Config combine(const ServeFlags& flags) {
  Config config = flags.config_path.empty() ? Config() : load_config(flags.config_path);
  if (!flags.host.empty()) {
    const std::optional<Address> address = parse_address(flags.host);
    if (!address || address->host.empty() || address->port) {
      fail(ErrorKind::kUsage,
           "--host takes an address such as 127.0.0.1, not \"{}\". A port goes in --port.",
           flags.host);
    }
    config.host = address->host;
  }
  config.port = flags.port.value_or(config.port);
  config.allow_unauthenticated = config.allow_unauthenticated || flags.allow_unauthenticated;

  const ModelFlags& model = flags.model;
  if (!flags.config_path.empty() && config.backends.empty() && model.model.empty()) {
    log_warning("{} has no `backends`, so {} is served", flags.config_path, kDefaultModel);
  }
  const auto named = std::ranges::find(config.backends, model.model, &BackendConfig::name);
  if (named != config.backends.end()) {
    std::rotate(config.backends.begin(), named, named + 1);
  } else if (!model.model.empty() || config.backends.empty()) {
    config.backends.insert(config.backends.begin(), {.model = model.model_or_default()});
  }
  for (BackendConfig& backend : config.backends) {
    backend.context = model.context > 0 ? model.context : backend.context;
    backend.quantise_kv = model.kv.empty() ? backend.quantise_kv : model.quantise_kv();
    backend.drafter = model.drafter == kNoDrafter ? model.drafter : backend.drafter;
  }
  // A drafter suits one tokenizer, so it goes to the first backend only.
  if (!model.drafter.empty()) {
    const auto drafter = std::ranges::find(config.backends, model.drafter, &BackendConfig::name);
    config.backends.front().drafter =
        drafter != config.backends.end() ? drafter->model : model.drafter;
  }
  config.prefix_cache = model.prefix_cache_over(config.prefix_cache);
  return config;
}

void require_consent_to_exposure(const Config& config) {
  if (!config.allow_unauthenticated && !is_loopback_host(config.host)) {
    fail(ErrorKind::kUsage,
         "listening on {} would let anyone who can reach this machine use its models, with no "
         "key. If you mean that, add --allow-unauthenticated, or `allow_unauthenticated: true` "
         "in the config.",
         config.host);
  }
}

void announce(const Config& config, int port, const Router& router) {
  // A wildcard can be listened on, but is no address to call.
  const std::string host = config.host == "0.0.0.0" ? "127.0.0.1"
                           : config.host == "::"    ? "::1"
                                                    : config.host;
  fmt::print(
      "Serving {}{}\n"
      "Listening on http://{}\n"
      "Try it:\n"
      "  curl http://{}/v1/chat/completions -H 'Content-Type: application/json' -d '{}'\n",
      list_names(router.names()), config.region.empty() ? "" : " in region " + config.region,
      format_address(config.host, port), format_address(host, port),
      R"({"model": "auto", "messages": [{"role": "user", "content": "Say hello."}]})");
  std::fflush(stdout);
}

void stop_on_signals(HttpServer& server) {
  // A log reader that goes away must not take the server with it.
  std::signal(SIGPIPE, SIG_IGN);
  server.on_signal([&server, is_draining = false]() mutable {
    if (std::exchange(is_draining, true)) {
      log_warning("stopping at once; unfinished answers are cut off");
      std::_Exit(EXIT_FAILURE);
    }
    log_info("Stopping once the running answers finish. Press Ctrl-C again to stop now.");
    server.drain();
  });
}

void serve(const ServeFlags& flags) {
  const Config config = combine(flags);
  require_consent_to_exposure(config);
  // The port is taken first, so that a clash is reported before any download or load.
  HttpServer server(config.host, config.port);

  ThreadPool pool(flags.model.threads);
  ProcessBudget budget(flags.model.memory_bytes);
  std::vector<std::unique_ptr<LocalBackend>> backends;
  Router router;
  for (const BackendConfig& backend : config.backends) {
    const LocalOptions options = {.model = backend.model,
                                  .name = backend.name,
                                  .context = backend.context,
                                  .memory_bytes = backend.memory_bytes,
                                  .quantise_kv = backend.quantise_kv,
                                  .max_queued = config.max_queued,
                                  .drafter = backend.drafter,
                                  .prefix_cache = config.prefix_cache};
    backends.push_back(std::make_unique<LocalBackend>(options, pool, budget));
    router.add_backend(backends.back()->name(), backend.model, *backends.back());
  }
  for (const RoleConfig& role : config.roles) {
    router.add_role(role);
  }

  Routes routes(config, router);
  log_with_timestamps();
  stop_on_signals(server);
  announce(config, server.port(), router);
  server.run(routes.handlers());
}

}  // namespace

void add_serve_command(CommandLine& command_line) {
  const auto flags = std::make_shared<ServeFlags>();
  Command command = command_line.add("serve", "Serve models over OpenAI's HTTP API");
  command.text("-c,--config", flags->config_path, "A config file, such as rung.yaml");
  add_model_flags(command, flags->model);
  add_prefix_cache_flags(command, flags->model);
  command.text("--host", flags->host, "The address to listen on (default: 127.0.0.1)");
  command.integer("--port", flags->port, {0, kMaxPort},
                  "The port; 0 takes any free one (default: 8150)");
  command.flag("--allow-unauthenticated", flags->allow_unauthenticated,
               "Permit a --host beyond loopback, where anyone who can connect is served");
  command.on_run([flags] { serve(*flags); });
}

}  // namespace rung
