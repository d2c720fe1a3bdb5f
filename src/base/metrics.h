// The process's metrics, in Prometheus's text format. Each part is asked for its own at a scrape.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace rung {

inline constexpr const char* kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

using MetricLabels = std::vector<std::pair<std::string, std::string>>;

/// One whose name ends in _total is a counter, and any other is a gauge.
struct Metric {
  std::string name;
  std::string help;
  double value = 0;
};

/// Is asked for its metrics, from any thread, for as long as it lives.
class MetricSource {
 public:
  MetricSource(MetricLabels labels, std::function<std::vector<Metric>()> collect);
  MetricSource(const MetricSource&) = delete;
  MetricSource& operator=(const MetricSource&) = delete;
  ~MetricSource();

 private:
  friend std::string render_metrics();

  MetricLabels labels_;
  std::function<std::vector<Metric>()> collect_;
};

std::string render_metrics();

}  // namespace rung
