#include "base/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <mutex>

namespace rung {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<const MetricSource*> sources;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

prometheus::MetricFamily& family_of(const Metric& metric,
                                    std::vector<prometheus::MetricFamily>& families) {
  const auto found = std::find_if(families.begin(), families.end(),
                                  [&](const auto& family) { return family.name == metric.name; });
  if (found != families.end()) {
    return *found;
  }
  using enum prometheus::MetricType;
  families.push_back({metric.name, metric.help, metric.name.ends_with("_total") ? Counter : Gauge});
  return families.back();
}

}  // namespace

MetricSource::MetricSource(MetricLabels labels, std::function<std::vector<Metric>()> collect)
    : labels_(std::move(labels)), collect_(std::move(collect)) {
  const std::scoped_lock lock(registry().mutex);
  registry().sources.push_back(this);
}

MetricSource::~MetricSource() {
  const std::scoped_lock lock(registry().mutex);
  std::erase(registry().sources, this);
}

std::string render_metrics() {
  std::vector<prometheus::MetricFamily> families;
  const std::scoped_lock lock(registry().mutex);
  for (const MetricSource* source : registry().sources) {
    for (const Metric& metric : source->collect_()) {
      prometheus::ClientMetric& sample = family_of(metric, families).metric.emplace_back();
      sample.counter.value = sample.gauge.value = metric.value;
      for (const auto& [name, value] : source->labels_) {
        sample.label.push_back({name, value});
      }
    }
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace rung
