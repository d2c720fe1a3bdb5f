// What `rung plan` prints.
#include <set>

#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/units.h"
#include "measure/plan.h"
#include "measure/report.h"

namespace rung {
namespace {

/// From the smallest budget to the one that holds everything, and the user's own.
std::vector<Expectation> expectations_of(const PlanReport& report) {
  constexpr int kSteps = 4;
  const std::uint64_t smallest = smallest_memory_bytes(report.input);
  const std::uint64_t span = resident_memory_bytes(report.input) - smallest;
  std::set<std::uint64_t> budgets = {report.memory_bytes};
  for (int step = 0; step <= kSteps; ++step) {
    budgets.insert(round_up(smallest + span * step / kSteps, kMiB));
  }
  std::vector<Expectation> expectations;
  expectations.reserve(budgets.size());
  for (const std::uint64_t budget : budgets) {
    expectations.push_back(expect_at(report.input, budget));
  }
  return expectations;
}

std::string format_parameters(std::uint64_t count) {
  const auto value = static_cast<double>(count);
  if (value < 1e6) {
    return format_count(count);
  }
  return value < 1e9 ? fmt::format("{:.0f} million", value / 1e6)
                     : fmt::format("{:.1f} billion", value / 1e9);
}

std::string table_row(const Expectation& expected, bool is_chosen) {
  const std::string budget =
      fmt::format("{} {:>10}", is_chosen ? '>' : ' ', format_bytes(expected.memory_bytes));
  if (!expected.fits) {
    return budget + "  too small\n";
  }
  return budget + fmt::format("{:>14}{:>6.0f}%{:>10.1f}{:>12.1f}{:>13.1f}{:>14.0f}\n",
                              format_bytes(expected.cache_bytes), 100 * expected.hit_rate,
                              1e3 * expected.read_seconds, 1e3 * expected.compute_seconds,
                              expected.decode_tps, expected.prefill_tps);
}

OrderedJson expectation_json(const Expectation& expected) {
  const auto if_it_fits = [&](double value) {
    return expected.fits ? OrderedJson(value) : OrderedJson();
  };
  return {
      {"memory_bytes", expected.memory_bytes},
      {"fits", expected.fits},
      {"expert_cache_bytes", expected.cache_bytes},
      {"hit_rate", if_it_fits(expected.hit_rate)},
      {"read_seconds_per_token", if_it_fits(expected.read_seconds)},
      {"compute_seconds_per_token", if_it_fits(expected.compute_seconds)},
      {"decode_tps", if_it_fits(expected.decode_tps)},
      {"prefill_tps", if_it_fits(expected.prefill_tps)},
  };
}

}  // namespace

std::string format_as_text(const PlanReport& report) {
  const auto& [spec, footprint, limits, history, context] = report.input;
  std::string text = fmt::format("{} ({})\n", report.model, spec.family);
  const auto add_line = [&](std::string_view name, const std::string& value) {
    text += fmt::format("  {:<17}{}\n", name, value);
  };
  add_line("on disk", format_bytes(report.file_bytes));
  add_line("parameters",
           fmt::format("{}; {} for each token", format_parameters(footprint.parameters),
                       format_parameters(footprint.active_parameters)));
  if (spec.mixture.experts > 0) {
    add_line("experts",
             fmt::format("{} of {} in each of {} layers; {} in all", spec.mixture.used,
                         spec.mixture.experts, spec.layers, format_bytes(footprint.expert_bytes)));
  }
  add_line(
      "KV cache",
      fmt::format("{} for each token; {} for {} tokens", format_bytes(footprint.kv_bytes_per_token),
                  format_bytes(footprint.kv_bytes_per_token * context), format_count(context)));
  add_line("smallest budget", fmt::format("{}MiB", smallest_memory_bytes(report.input) / kMiB));
  add_line("this machine",
           fmt::format("{} threads; memory {:.0f} GB/s; int8 {:.0f} GOP/s{}", report.threads,
                       limits.usual_memory_gbps, limits.usual_int8_gops,
                       limits.disk ? fmt::format("; disk {:.1f} GB/s, {:.0f} us",
                                                 limits.disk->speed.bytes_per_second / 1e9,
                                                 limits.disk->speed.latency_seconds * 1e6)
                                   : ""));

  text += fmt::format("\n{:>12}{:>14}{:>7}{:>10}{:>12}{:>13}{:>14}\n", "budget", "expert cache",
                      "hits", "read ms", "compute ms", "decode tok/s", "prefill tok/s");
  for (const Expectation& expected : expectations_of(report)) {
    text += table_row(expected, expected.memory_bytes == report.memory_bytes);
  }
  text += "\nTimes are for one token, early in a conversation.\n";
  if (limits.disk) {
    text +=
        fmt::format("Here reading and computing overlap by {:.0f}%.\n", 100 * limits.disk->overlap);
  }
  if (spec.mixture.experts > 0) {
    text += history != nullptr
                ? fmt::format("Hit rates are from the {} tokens that this model has run here.\n",
                              format_count(history->tokens()))
                : "Hit rates are those of a typical model, since this one has not run here yet.\n";
  }
  return text;
}

std::string format_as_json(const PlanReport& report) {
  const auto& [spec, footprint, limits, history, context] = report.input;
  OrderedJson json = {
      {"model", report.model},
      {"family", spec.family},
      {"file_bytes", report.file_bytes},
      {"parameters", footprint.parameters},
      {"active_parameters", footprint.active_parameters},
      {"expert_bytes", footprint.expert_bytes},
      {"ctx", context},
      {"kv_bytes_per_token", footprint.kv_bytes_per_token},
      {"smallest_memory_bytes", smallest_memory_bytes(report.input)},
      {"resident_memory_bytes", resident_memory_bytes(report.input)},
      {"learned_tokens", history != nullptr ? history->tokens() : 0},
      {"threads", report.threads},
      {"limits", limits_json(limits)},
  };
  json.update(expectation_json(expect_at(report.input, report.memory_bytes)));
  for (const Expectation& expected : expectations_of(report)) {
    json["budgets"].push_back(expectation_json(expected));
  }
  return dump_json(json) + '\n';
}

}  // namespace rung
