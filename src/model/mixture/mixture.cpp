#include "model/mixture/mixture.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "model/batch.h"

namespace rung {

Mixture::Mixture(const ModelSpec& spec, const DecoderWeights& weights, ExpertSupply& supply,
                 Linear& linear, FiniteCheck& finite_check, Compute& compute)
    : spec_(spec),
      weights_(weights),
      supply_(supply),
      linear_(linear),
      finite_check_(finite_check),
      compute_(compute),
      input_(compute),
      gathered_(compute),
      gated_input_(compute),
      scores_(compute.budget),
      gated_(compute.budget),
      outputs_(compute.budget) {}

LinearInput Mixture::normed(int layer, std::span<const float> hidden) const {
  return {.values = hidden.data(),
          .tokens = static_cast<int>(hidden.size() / spec_.width),
          .norm_weights = weights_.layers[layer].feed_forward_norm.data(),
          .norm_epsilon = spec_.norm_epsilon};
}

std::span<const float> Mixture::run_router(int layer, std::span<const float> hidden) {
  const LinearInput whole = normed(layer, hidden);
  const std::size_t experts = spec_.mixture.experts;
  auto* scores = scores_.reserve<float>(whole.tokens * experts);
  for (std::ptrdiff_t first = 0; first < whole.tokens; first += kMaxBatchTokens) {
    LinearInput input = whole;
    input.values += first * spec_.width;
    input.tokens = std::min<int>(kMaxBatchTokens, whole.tokens - first);
    if (spec_.mixture.routes_before_attention) {
      input.norm_weights = nullptr;
    }
    linear_.project("router", input, {{weights_.layers[layer].router, scores + first * experts}});
  }
  return {scores, whole.tokens * experts};
}

void Mixture::route(int layer, std::span<const float> hidden, bool may_read) {
  const std::span<const float> scores = run_router(layer, hidden);
  finite_check_.require(scores, layer);
  {
    const ProfileScope scope(compute_.profile, "routing");
    routing_.choose(spec_.mixture, scores, spec_.residual_scale);
  }
  is_requested_ = false;
  if (may_read) {
    request(layer, hidden);
  }
}

void Mixture::request(int layer, std::span<const float> hidden) {
  const ProfileScope scope(compute_.profile, "request and predict");
  supply_.request(layer, routing_, [&](int later) { return run_router(later, hidden); });
  is_requested_ = true;
}

void Mixture::prepare(int layer, std::span<const float> hidden) {
  if (!is_requested_) {
    request(layer, hidden);
  }
  const auto& [gate, up, down] = weights_.layers[layer].expert;
  input_.prepare(normed(layer, hidden), {&gate, &up});
}

void Mixture::run_experts(int layer, std::span<const ExpertLease> leases, const Group& group) {
  const auto& [gate, up, down] = weights_.layers[layer].expert;
  wave_tokens_.clear();
  for (const ExpertLease& lease : leases) {
    const auto first = routing_.share_tokens.begin() + routing_.first_share[lease.expert()];
    wave_tokens_.insert(wave_tokens_.end(), first, first + routing_.share_count(lease.expert()));
  }
  {
    const ProfileScope scope(compute_.profile, "gather and add");
    gathered_.gather(input_, wave_tokens_);
  }
  auto* gated = gated_.reserve<float>(wave_tokens_.size() * gate.rows);

  terms_.clear();
  int row = 0;
  for (const ExpertLease& lease : leases) {
    terms_.push_back({.operand = {&gate, lease.weights(kGatePart), gathered_.for_matrix(gate, row)},
                      .up = {&up, lease.weights(kUpPart), gathered_.for_matrix(up, row)},
                      .activation = spec_.mixture.activation,
                      .tokens = routing_.share_count(lease.expert()),
                      .output = gated + std::ptrdiff_t{row} * gate.rows});
    row += terms_.back().tokens;
  }
  linear_.run("experts: gate and up", terms_);
  supply_.store().poll();
  gated_input_.prepare({gated, row}, {&down});

  terms_.clear();
  row = 0;
  for (const ExpertLease& lease : leases) {
    const std::ptrdiff_t share = routing_.first_share[lease.expert()] - group.first_share;
    terms_.push_back(
        {.operand = {&down, lease.weights(kDownPart), gated_input_.for_matrix(down, row)},
         .tokens = routing_.share_count(lease.expert()),
         .output = group.outputs + share * spec_.width});
    row += terms_.back().tokens;
  }
  linear_.run("experts: down", terms_);
}

void Mixture::add_outputs(const Group& group, std::span<float> hidden) const {
  const ProfileScope scope(compute_.profile, "gather and add");
  // A token may have several shares here, so the threads divide the columns.
  constexpr int kFewShares = 16;
  constexpr int kColumnsPerTask = 256;
  const std::ptrdiff_t width = spec_.width;
  const std::ptrdiff_t columns =
      group.end_share - group.first_share <= kFewShares ? width : kColumnsPerTask;
  compute_.pool.for_each(divide_up(width, columns), [&](std::ptrdiff_t task, int /*thread*/) {
    const std::ptrdiff_t first = task * columns;
    for (int share = group.first_share; share < group.end_share; ++share) {
      add_scaled(&hidden[routing_.share_tokens[share] * width + first],
                 group.outputs + (share - group.first_share) * width + first,
                 static_cast<int>(std::min(columns, width - first)), routing_.share_weights[share]);
    }
  });
}

void Mixture::add_experts(int layer, std::span<float> hidden) {
  // All that is allocated comes first, while no lease keeps the cache from making room for it.
  int most_shares = std::min<int>(kGroupShares, std::ssize(routing_.share_tokens));
  for (const int expert : routing_.experts) {
    most_shares = std::max(most_shares, routing_.share_count(expert));
  }
  const auto& [gate, up, down] = weights_.layers[layer].expert;
  gathered_.reserve(std::array{&gate, &up}, most_shares);
  gated_input_.reserve(std::array{&down}, most_shares);
  gated_.reserve<float>(std::size_t{1} * most_shares * gate.rows);
  auto* outputs = outputs_.reserve<float>(std::size_t{1} * most_shares * spec_.width);

  const std::uint64_t zero_gates = linear_.zero_gates();
  double seconds = 0;
  for (auto first = routing_.experts.begin(); first != routing_.experts.end();) {
    const int first_share = routing_.first_share[*first];
    const auto end = std::find_if(first + 1, routing_.experts.end(), [&](int expert) {
      return routing_.first_share[expert + 1] - first_share > kGroupShares;
    });
    const int end_expert = *(end - 1) + 1;
    const Group group = {first_share, routing_.first_share[end_expert], outputs};
    while (first != end) {
      const std::vector<ExpertLease> leases = [&] {
        const ProfileScope scope(compute_.profile, "wait and arrange");
        return supply_.store().take(end_expert);
      }();
      const Stopwatch stopwatch;
      run_experts(layer, leases, group);
      seconds += stopwatch.seconds();
      first += std::ssize(leases);
    }
    add_outputs(group, hidden);
  }
  supply_.store().poll();
  const bool is_sparse = spec_.mixture.activation == Activation::kRelu;
  supply_.add_compute(seconds, is_sparse ? routing_.share_tokens.size() * gate.rows : 0,
                      linear_.zero_gates() - zero_gates);
}

}  // namespace rung
