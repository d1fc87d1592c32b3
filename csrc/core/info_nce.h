// The quadratic part of Equation 1, one tile of cosines at a time. Positives are handled exactly, outside
// the tiles.
#pragma once

#include "core/arrays.h"
#include "core/log_sum.h"
#include "core/tile.h"

namespace engage {

// View 1, then view 2, each padded to `half` rows. The loss is that of the first `anchors` pairs.
struct Points {
  int64_t pairs, anchors, half;

  ENGAGE_INLINE int64_t padded() const { return 2 * half; }
  ENGAGE_INLINE int64_t pair_of(int64_t point) const { return point < half ? point : point - half; }
  ENGAGE_INLINE int64_t twin_of(int64_t point) const { return point < half ? point + half : point - half; }
  ENGAGE_INLINE bool is_real(int64_t point) const { return pair_of(point) < pairs; }
  ENGAGE_INLINE bool is_anchor(int64_t point) const { return pair_of(point) < anchors; }
  ENGAGE_INLINE bool are_negatives(int64_t a, int64_t b) const {
    return pair_of(a) != pair_of(b) && is_real(a) && is_real(b);
  }
};

// The Triton kernels in engage_ops/ops/fused/ read these by the same numbers.
enum PerPoint {
  kLogSum,    // over the negatives so far
  kPositive,  // logit
  kInverseLength,
  kOffset,  // a weight is exp(logit - offset of one point) + exp(logit - offset of the other)
  kFactor,  // exp(-offset)
  kBias,    // what the point adds to each of its logits, over ln 2
  kPerPoint,
};
enum Summary { kInverseTemperature, kPrecise, kLogScale, kCentre = 4 };
// What follows the float16 values of a row, the last being 1.
constexpr int kWeightColumns = 8;

struct InfoNceTile {
  Tile tile;
  Points points;
  Real type;  // of the arrays: float32 or float64
  void*
      cosines;  // [tile.rows, tile.columns]. Pairs that do not count may be overwritten; weights replace all.
  const void* summary;
  void* per_row;  // for sums kLogSum, to update; for weights kOffset, to read

  template <class T>
  ENGAGE_INLINE T inverse_temperature() const {
    return static_cast<const T*>(summary)[kInverseTemperature];
  }
};

// The logit of a pair that does not count. Finite, so that differences of logits are never NaN.
constexpr float kExcluded = -1e30f;

}  // namespace engage
