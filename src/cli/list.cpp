#include <algorithm>
#include <array>
#include <ctime>
#include <memory>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "hub/settings.h"
#include "hub/store.h"

namespace rung {
namespace {

std::string_view state_of(const CheckedModel& checked) {
  return checked.is_intact() ? "ok" : "corrupt";
}

std::string format_date(std::time_t time) {
  std::tm local = {};
  std::array<char, 32> text = {};
  if (localtime_r(&time, &local) != nullptr) {
    std::strftime(text.data(), text.size(), "%Y-%m-%d", &local);
  }
  return text.data();
}

void print_json(const std::vector<CheckedModel>& models) {
  Json listing = {{"models", Json::array()}, {"unfinished", Json::array()}};
  for (const CheckedModel& checked : models) {
    const Manifest& manifest = checked.model.manifest;
    listing["models"].push_back({
        {"name", manifest.name()},
        {"source", manifest.source},
        {"quant", manifest.quant},
        {"commit", manifest.commit.empty() ? Json() : Json(manifest.commit)},
        {"path", checked.model.path().string()},
        {"size_bytes", manifest.size_bytes()},
        {"stored_at", manifest.stored_at},
        {"state", state_of(checked)},
    });
  }
  for (const UnfinishedDownload& download : list_unfinished_downloads()) {
    listing["unfinished"].push_back(
        {{"source", download.source}, {"size_bytes", download.size_bytes}});
  }
  fmt::print("{}\n", dump_json(listing, 2));
}

void print_table(const std::vector<CheckedModel>& models) {
  std::size_t width = 0;
  for (const CheckedModel& checked : models) {
    width = std::max(width, checked.model.manifest.name().size());
  }
  const auto print_row = [width](std::string_view name, std::string_view size,
                                 std::string_view date, std::string_view state) {
    fmt::print("{:{}}  {:>10}  {:10}  {}\n", name, width, size, date, state);
  };
  if (models.empty()) {
    log_info("There are no models in {}. Add one with `rung pull owner/repo`.",
             store_folder().string());
  } else {
    print_row("NAME", "SIZE", "STORED", "STATE");
  }
  for (const CheckedModel& checked : models) {
    const Manifest& manifest = checked.model.manifest;
    print_row(manifest.name(), format_bytes(manifest.size_bytes()), format_date(manifest.stored_at),
              state_of(checked));
  }
  for (const UnfinishedDownload& download : list_unfinished_downloads()) {
    log_info(
        "{0} has an unfinished download of {1}. Pull it again to resume, or discard it with "
        "`rung rm --unfinished {0}`.",
        download.source, format_bytes(download.size_bytes));
  }
}

}  // namespace

void add_list_command(CommandLine& command_line) {
  const auto as_json = std::make_shared<bool>(false);
  Command command = command_line.add("list", "Show the models in the store");
  command.flag("--json", *as_json, "Print JSON");
  command.on_run([as_json] {
    std::vector<CheckedModel> models;
    for (StoredModel& model : list_stored_models()) {
      models.push_back(check_model(std::move(model), CheckDepth::kTouchedFiles));
    }
    (*as_json ? print_json : print_table)(models);
  });
}

}  // namespace rung
