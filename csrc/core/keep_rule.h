// Equations 7 and 9: which of the two views keeps an edge or a feature.
#pragma once

#include "core/portable.h"

namespace engage {

ENGAGE_INLINE bool is_score(float value) { return (value >= 0.f) & (value <= 1.f); }

ENGAGE_INLINE float edge_importance(float source, float target) { return (source + target) * 0.5f; }

// True with the given probability. 24 bits convert to float exactly on every back end.
ENGAGE_INLINE bool bernoulli(uint32_t bits, float probability) {
  return float(int32_t(bits >> 8)) * 0x1p-24f < probability;
}

ENGAGE_INLINE bool is_protected(float importance, float threshold) { return importance > threshold; }

// Flags are unsigned integers that hold 0 or 1: compilers do not vectorise loops over bool.
template <class Flag>
struct Keep {
  Flag view1, view2;

  ENGAGE_INLINE Keep(Flag protect, Flag drawn) : view1(protect | drawn), view2(protect | (drawn ^ 1)) {}
};

// One threshold for all, or each node's graph's.
struct Thresholds {
  float shared;
  const float* per_node;

  ENGAGE_INLINE float at(int64_t node) const { return per_node ? per_node[node] : shared; }
};

// The threshold is known only after every edge was seen. So that the second pass need not read
// the edges and gather again, the first parks a 15-bit importance and the draw in the edge's two
// output bytes. Only an edge in the threshold's own bucket needs a second look.
struct ParkedEdge {
  uint8_t high, low;

  // Never decreases with `value`. Scores map to [0, 32767].
  ENGAGE_INLINE static int bucket_of(float value) { return int(value * 32767.f); }

  ENGAGE_INLINE static int16_t threshold_bucket(float threshold) {
    return int16_t(threshold < 0.f ? -1 : bucket_of(lesser(threshold, 1.f)));
  }

  ENGAGE_INLINE static ParkedEdge park(float importance, bool drawn) {
    const int code = bucket_of(importance) << 1 | int(drawn);
    return {uint8_t(code >> 8), uint8_t(code)};
  }

  ENGAGE_INLINE int16_t bucket() const { return int16_t(high << 7 | low >> 1); }
  ENGAGE_INLINE uint8_t drawn() const { return low & 1; }
};

}  // namespace engage
