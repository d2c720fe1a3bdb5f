// Attention over one segment: scores, softmax and the weighted sum of values.
//
// Queries go through in bands, and each band reads the keys and values once. A position that one
// query of a band cannot see gets a weight of exactly zero, which leaves that query's sums as they
// would be had it run alone.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/elementwise.h"
#include "kernels/simd/kv_page.h"

namespace rung {
namespace {

constexpr int kBandRows = 2 * kFloatTileTokens;
constexpr float kMinusInfinity = -__builtin_inff();

// One line more than a segment, so that the rows of a band fall in different cache sets.
constexpr int kScoreStride = kSegmentPositions + kCacheLineBytes / sizeof(float);

inline void merge_attention(SoftmaxState later, const float* later_sums, int head_size,
                            SoftmaxState& state, float* sums) {
  if (later.total == 0) {
    return;
  }
  if (state.total == 0) {
    state = later;
    __builtin_memcpy(sums, later_sums, head_size * sizeof(float));
    return;
  }
  const float largest = larger(state.largest, later.largest);
  const Floats keep = power_of_two(splat(state.largest - largest));
  const Floats take = power_of_two(splat(later.largest - largest));
  state = {.largest = largest, .total = state.total * keep[0] + later.total * take[0]};
  for (int index = 0; index < head_size; index += kLanes) {
    const Floats kept = load<Floats>(sums + index) * keep;
    store(multiply_add(load<Floats>(later_sums + index), take, kept), sums + index);
  }
}

/// Turns the scores in `covered`, which is whole panels, into weights that are not yet divided by
/// their total.
RUNG_INLINE SoftmaxState softmax(float* scores, VisibleRange covered, VisibleRange visible) {
  if (visible.begin == visible.end) {
    __builtin_memset(scores, 0, kSegmentPositions * sizeof(float));
    return {};
  }
  for (int position = covered.begin; position < visible.begin; ++position) {
    scores[position] = kMinusInfinity;
  }
  for (int position = visible.end; position < covered.end; ++position) {
    scores[position] = kMinusInfinity;
  }

  Floats peaks = splat(kMinusInfinity);
  for (int position = covered.begin; position < covered.end; position += kPanelRows) {
    const auto low = load<Floats>(scores + position);
    const auto high = load<Floats>(scores + position + kLanes);
    const Floats pair = low > high ? low : high;
    peaks = pair > peaks ? pair : peaks;
  }
  const float largest = __builtin_reduce_max(peaks);

  Floats totals = {};
  for (int position = covered.begin; position < covered.end; position += kLanes) {
    const Floats weights = power_of_two(load<Floats>(scores + position) - largest);
    store(weights, scores + position);
    totals += weights;
  }
  return {.largest = largest, .total = sum_lanes(totals)};
}

/// The smallest range that holds all of `ranges`.
RUNG_INLINE VisibleRange span_of(const VisibleRange* ranges, int count) {
  VisibleRange span = {.begin = kSegmentPositions, .end = 0};
  for (int index = 0; index < count; ++index) {
    if (ranges[index].begin < ranges[index].end) {
      span = {smaller(span.begin, ranges[index].begin), larger(span.end, ranges[index].end)};
    }
  }
  return span;
}

/// The part of `range` that lies in a page, counted from that page's start.
RUNG_INLINE VisibleRange slots_in_page(VisibleRange range, int page) {
  return {.begin = larger(range.begin - page * kPagePositions, 0),
          .end = smaller(range.end - page * kPagePositions, kPagePositions)};
}

template <typename Page>
class AttentionBand {
 public:
  AttentionBand(const AttentionSegment& segment, int first_row)
      : segment_(segment),
        first_row_(first_row),
        rows_(smaller(kBandRows, segment.rows - first_row)),
        head_size_(segment.head_size),
        span_(span_of(segment.visible + first_row, rows_)),
        covered_{.begin = span_.begin / kPanelRows * kPanelRows,
                 .end = (span_.end + kPanelRows - 1) / kPanelRows * kPanelRows},
        first_page_(span_.begin / kPagePositions),
        last_page_((span_.end - 1) / kPagePositions) {}

  void run() {
    if (span_.begin >= span_.end) {
      return;
    }
    score_keys();
    SoftmaxState states[kBandRows];
    for (int row = 0; row < rows_; ++row) {
      states[row] = softmax(scores_[row], covered_, segment_.visible[first_row_ + row]);
    }
    sum_values();
    for (int row = 0; row < rows_; ++row) {
      merge_attention(states[row], sums_ + row * head_size_, head_size_,
                      segment_.states[first_row_ + row],
                      segment_.sums + (first_row_ + row) * head_size_);
    }
  }

 private:
  // Pages lie far apart, so while one part is read the next is requested: the following page's
  // keys, then each page's values, then the next segment.
  std::uintptr_t keys_of(int page) const { return address_of(segment_.pages[page]); }
  std::uintptr_t values_of(int page) const { return keys_of(page) + Page::values_at(head_size_); }

  void score_keys() {
    // Until the values are summed, their space is free.
    const std::byte* queries =
        Page::prepare_queries(segment_.queries + first_row_ * head_size_, rows_ * head_size_,
                              reinterpret_cast<std::byte*>(sums_));
    for (int page = first_page_; page <= last_page_; ++page) {
      const VisibleRange slots = slots_in_page(covered_, page);
      const Product product = {
          .panels = segment_.pages[page] + slots.begin * Page::key_bytes(head_size_),
          .rows = slots.end - slots.begin,
          .columns = head_size_,
          .activations = queries,
          .tokens = rows_,
          .output = scores_[0] + page * kPagePositions + slots.begin,
          .output_stride = kScoreStride,
      };
      const std::uintptr_t next = page < last_page_ ? keys_of(page + 1) : values_of(first_page_);
      Page::score(product, next - keys_of(page));
    }
  }

  void sum_values() {
    using Element = typename Page::ValueElement;
    const bool is_last_band = first_row_ + rows_ == segment_.rows;
    const std::uintptr_t afterwards = is_last_band && segment_.next_page != nullptr
                                          ? address_of(segment_.next_page)
                                          : keys_of(first_page_);
    for (int page = first_page_; page <= last_page_; ++page) {
      const VisibleRange slots = slots_in_page(span_, page);
      for (int row = 0; row < rows_; ++row) {
        Page::apply_value_scales(segment_.pages[page], head_size_, slots.begin, slots.end,
                                 scores_[row] + page * kPagePositions);
      }
      const std::byte* values = segment_.pages[page] + Page::values_at(head_size_);
      const std::uintptr_t next = page < last_page_ ? values_of(page + 1) : afterwards;
      for (int index = 0; index < head_size_; index += kPanelRows) {
        const FloatTileWork work = {
            .panel =
                values + value_element_at(index, slots.begin) * sizeof(typename Element::Stored),
            .columns = slots.end - slots.begin,
            .activations = scores_[0] + page * kPagePositions + slots.begin,
            .activation_stride = kScoreStride,
            .output = sums_ + index,
            .output_stride = static_cast<std::size_t>(head_size_),
            .adds_to_output = page > first_page_,
            .lead_bytes = next - values_of(page),
        };
        multiply_float_panel<Element>(work, rows_);
      }
    }
  }

  alignas(kCacheLineBytes) float scores_[kBandRows][kScoreStride];
  alignas(kCacheLineBytes) float sums_[kBandRows * kMaxHeadSize];
  const AttentionSegment& segment_;
  int first_row_;
  int rows_;
  int head_size_;
  VisibleRange span_;     // what any query of the band sees
  VisibleRange covered_;  // the same, widened to whole panels of keys
  int first_page_;
  int last_page_;
};

template <typename Page>
void attend(const AttentionSegment& segment) {
  for (int first_row = 0; first_row < segment.rows; first_row += kBandRows) {
    AttentionBand<Page>(segment, first_row).run();
  }
}

}  // namespace
}  // namespace rung
