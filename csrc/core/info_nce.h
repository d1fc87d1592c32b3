// The quadratic part of Equation 1, one tile of cosines at a time. The views are interleaved, so
// rows 2i and 2i + 1 are a positive pair; positives are handled exactly, outside the tiles.
#pragma once

#include "core/arrays.h"
#include "core/log_sum.h"
#include "core/tile.h"

namespace engage {

struct InfoNceTile {
  Tile tile;
  Real type;      // of cosines and per_row: float32 or float64
  void* cosines;  // [tile.rows, tile.columns]; pairs that do not count may be overwritten
  int64_t points;
  double inverse_temperature;
  // Sums: the log of each point's sum over negatives so far, to update.
  // Weights: what to subtract from each point's logits, to read.
  void* per_row;
  // Weights: exp(logit - per_row[i]) + exp(logit - per_row[j]) for each negative pair, else 0.
  Real weight_type;
  void* weights;  // may be `cosines`
};

// The logit of a pair that does not count. Finite, so that differences of logits are never NaN.
constexpr float kExcluded = -1e30f;

ENGAGE_INLINE bool is_negative_pair(uint32_t a, uint32_t b, uint32_t points) {
  return a >> 1 != b >> 1 && a < points && b < points;
}

}  // namespace engage
