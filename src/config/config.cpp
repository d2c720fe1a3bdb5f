#include "config/config.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/ascii.h"
#include "base/file.h"
#include "base/units.h"
#include "config/address.h"
#include "config/setting.h"
#include "config/spelling.h"

namespace rung {
namespace {

constexpr int kFormatVersion = 1;
constexpr std::uint64_t kMaxFileBytes = kMiB;
constexpr int kMaxContext = 1 << 24;
constexpr int kMaxQueued = 100'000;

void check_version(const Setting& setting) {
  constexpr int kHighestPlausible = 1000;
  const int version = setting.as_integer(1, kHighestPlausible);
  if (version != kFormatVersion) {
    setting.refuse(fmt::format("this rung reads configs of version {}, not {}. Upgrade rung.",
                               kFormatVersion, version));
  }
}

void read_listen(const Setting& setting, Config& config) {
  const std::string& text = setting.as_text();
  const bool is_port_alone = text.find_first_not_of("0123456789") == std::string::npos;
  const std::optional<Address> address = parse_address(is_port_alone ? ":" + text : text);
  if (!address) {
    setting.fail_expecting("a host and port such as 127.0.0.1:8150");
  }
  if (!address->host.empty()) {
    config.host = address->host;
  }
  config.port = address->port.value_or(config.port);
}

std::string read_origin(const Setting& setting) {
  std::string origin = ascii::lower(setting.as_text());
  if (origin == "*") {
    return origin;
  }
  if (origin.ends_with('/')) {
    origin.pop_back();
  }
  const std::size_t scheme_end = origin.find("://");
  const std::optional<Address> address =
      scheme_end == std::string::npos ? std::nullopt : parse_address(origin.substr(scheme_end + 3));
  if (!address || address->host.empty()) {
    setting.fail_expecting("a list of origins such as http://localhost:3000, with no path");
  }
  // Browsers leave the default port out.
  const std::string scheme = origin.substr(0, scheme_end);
  if ((scheme == "http" && address->port == 80) || (scheme == "https" && address->port == 443)) {
    origin.erase(origin.rfind(':'));
  }
  return origin;
}

std::string read_allowed_host(const Setting& setting) {
  if (setting.as_text() == "*") {
    return "*";
  }
  const std::optional<Address> address = parse_address(setting.as_text());
  if (!address || address->host.empty()) {
    setting.fail_expecting("a list of host names such as llm.example.com");
  }
  return address->host;
}

/// A server is seldom started in its config's folder, and no shell expands a `~` here.
std::string locate_model(const std::string& model, const std::filesystem::path& folder) {
  const char* home = std::getenv("HOME");
  if (model.starts_with("~/") && home != nullptr) {
    return home + model.substr(1);
  }
  const std::string without_quant = model.substr(0, model.rfind(':'));
  std::error_code ignored;
  const bool is_beside_config = std::filesystem::exists(folder / model, ignored) ||
                                std::filesystem::is_directory(folder / without_quant, ignored);
  return is_beside_config ? (folder / model).string() : model;
}

void check_name(const Setting& entry) {
  if (ascii::lower(entry.key()) == kAutoModel) {
    entry.refuse("`auto` is the name that lets rung choose. Pick another.");
  }
  if (entry.key().find('*') != std::string::npos) {
    entry.refuse(
        fmt::format("patterns such as `{}` are not supported by this version of rung. "
                    "List each name.",
                    entry.key()));
  }
}

BackendConfig read_backend(const Setting& entry, const std::filesystem::path& folder) {
  check_name(entry);
  BackendConfig backend = {.name = entry.key()};
  for (const Setting& setting : entry.as_map()) {
    const std::string& key = setting.key();
    if (key == "model") {
      backend.model = locate_model(setting.as_text(), folder);
    } else if (key == "memory") {
      backend.memory_bytes = setting.as_size();
    } else if (key == "ctx") {
      backend.context = setting.as_integer(1, kMaxContext);
    } else if (key == "kv") {
      const std::string type = ascii::lower(setting.as_text());
      if (type != "f16" && type != "q8") {
        setting.fail_expecting("f16 or q8");
      }
      backend.quantise_kv = type == "q8";
    } else if (key != "drafter") {
      setting.refuse_key({"model", "memory", "ctx", "kv", "drafter"},
                         {"url", "api", "key_env", "capabilities", "region", "price", "redact"});
    }
  }
  if (backend.model.empty()) {
    entry.refuse(
        fmt::format("backend `{}` has no `model`. Add one, indented under it.", backend.name));
  }
  return backend;
}

/// A drafter is written as another backend's name, as a MODEL, or as `off`.
std::string locate_drafter(const Setting& setting, const BackendConfig& drafted,
                           const std::vector<BackendConfig>& backends,
                           const std::filesystem::path& folder) {
  const std::string& name = setting.as_text();
  if (name == drafted.name) {
    setting.refuse(fmt::format("backend `{}` cannot draft for itself. Name a smaller one.", name));
  }
  if (const auto named = std::ranges::find(backends, name, &BackendConfig::name);
      named != backends.end()) {
    return named->model;
  }
  const std::string word = ascii::lower(name);
  if (word == kNoDrafter || word == "false" || word == "no") {
    return std::string(kNoDrafter);
  }
  if (name.find('/') != std::string::npos || word.ends_with(".gguf")) {
    return locate_model(name, folder);
  }
  std::vector<std::string> choices = {std::string(kNoDrafter)};
  for (const BackendConfig& backend : backends) {
    if (backend.name != drafted.name) {
      choices.push_back(backend.name);
    }
  }
  setting.refuse(
      fmt::format("`drafter` names `{}`, which is not a backend or a model. Did you mean `{}`?",
                  name, nearest_spelling(name, choices)));
}

std::vector<BackendConfig> read_backends(const Setting& setting,
                                         const std::filesystem::path& folder) {
  const std::vector<Setting> entries = setting.as_map();
  std::vector<BackendConfig> backends;
  backends.reserve(entries.size());
  for (const Setting& entry : entries) {
    backends.push_back(read_backend(entry, folder));
  }
  // Drafters come last, since a backend may name one that is written below it.
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const std::vector<Setting> keys = entries[index].as_map();
    if (const auto key = std::ranges::find(keys, "drafter", &Setting::key); key != keys.end()) {
      backends[index].drafter = locate_drafter(*key, backends[index], backends, folder);
    }
  }
  return backends;
}

PrefixStore read_prefix_store(const Setting& setting) {
  const std::optional<PrefixStore> store = parse_prefix_store(ascii::lower(setting.as_text()));
  if (!store) {
    setting.fail_expecting("disk, memory or off");
  }
  return *store;
}

/// A role is a list, or a map that has the list under `backends`.
std::vector<Setting> role_members(const Setting& entry) {
  if (!entry.is_map()) {
    return entry.as_list();
  }
  std::vector<Setting> members;
  for (const Setting& setting : entry.as_map()) {
    if (setting.key() != "backends") {
      setting.refuse_key({"backends"}, {"stay_in"});
    }
    members = setting.as_list();
  }
  return members;
}

RoleConfig read_role(const Setting& entry, const std::vector<std::string>& backend_names) {
  const auto is_backend = [&backend_names](const std::string& name) {
    return std::ranges::find(backend_names, name) != backend_names.end();
  };
  check_name(entry);
  RoleConfig role = {.name = entry.key()};
  if (is_backend(role.name)) {
    entry.refuse(fmt::format("`{}` is both a role and a backend. Rename one.", role.name));
  }
  for (const Setting& member : role_members(entry)) {
    const std::string& name = member.as_text();
    if (!is_backend(name)) {
      const std::string fix =
          backend_names.empty()
              ? "Add it under `backends`."
              : fmt::format("Did you mean `{}`?", nearest_spelling(name, backend_names));
      member.refuse(
          fmt::format("role `{}` names `{}`, which is not a backend. {}", role.name, name, fix));
    }
    role.backends.push_back(name);
  }
  if (role.backends.empty()) {
    entry.refuse(fmt::format("role `{}` has no backends. List at least one.", role.name));
  }
  return role;
}

void read_top_level(const Setting& setting, const std::filesystem::path& folder, Config& config) {
  const std::string& key = setting.key();
  if (key == "listen") {
    read_listen(setting, config);
  } else if (key == "allow_unauthenticated") {
    config.allow_unauthenticated = setting.as_bool();
  } else if (key == "region") {
    config.region = setting.as_text();
  } else if (key == "max_queued") {
    config.max_queued = setting.as_integer(0, kMaxQueued);
  } else if (key == "cors_origins") {
    for (const Setting& item : setting.as_list()) {
      config.cors_origins.push_back(read_origin(item));
    }
  } else if (key == "allowed_hosts") {
    for (const Setting& item : setting.as_list()) {
      config.allowed_hosts.push_back(read_allowed_host(item));
    }
  } else if (key == "backends") {
    config.backends = read_backends(setting, folder);
  } else if (key == "prefix_cache") {
    config.prefix_cache.store = read_prefix_store(setting);
  } else if (key == "prefix_cache_size") {
    config.prefix_cache.disk_bytes = setting.as_size();
  } else if (key != "version" && key != "roles") {
    setting.refuse_key(
        {"version", "listen", "region", "backends", "roles", "max_queued", "cors_origins",
         "allowed_hosts", "allow_unauthenticated", "prefix_cache", "prefix_cache_size"},
        {"ladder", "privacy", "gates"});
  }
}

}  // namespace

std::optional<PrefixStore> parse_prefix_store(std::string_view text) {
  if (text == "disk") {
    return PrefixStore::kDisk;
  }
  if (text == "memory") {
    return PrefixStore::kMemory;
  }
  return text == "off" ? std::optional(PrefixStore::kOff) : std::nullopt;
}

Config parse_config(std::string_view text, const std::filesystem::path& path) {
  const std::string file_name = path.string();
  const std::shared_ptr<const YamlNode> root = parse_yaml(text, file_name);
  const std::vector<Setting> settings = Setting(*root, file_name).as_map();

  // The version explains any key that is unknown, so it comes first.
  const auto version = std::ranges::find(settings, "version", &Setting::key);
  if (version != settings.end()) {
    check_version(*version);
  }
  Config config;
  for (const Setting& setting : settings) {
    read_top_level(setting, path.parent_path(), config);
  }
  // Roles come last, since they may be written above the backends that they name.
  const auto roles = std::ranges::find(settings, "roles", &Setting::key);
  if (roles != settings.end()) {
    std::vector<std::string> backend_names(config.backends.size());
    std::ranges::transform(config.backends, backend_names.begin(), &BackendConfig::name);
    for (const Setting& entry : roles->as_map()) {
      config.roles.push_back(read_role(entry, backend_names));
    }
  }
  return config;
}

Config load_config(const std::filesystem::path& path) {
  return parse_config(read_file(path, kMaxFileBytes), path);
}

}  // namespace rung
