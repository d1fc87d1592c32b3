// A sparse matrix times dense rows, for several views of one pattern at once:
//
//   out[i] = scale[i] * (diagonal[i] * scale[i] * x[i] + sum over entries (i, j) of value * scale[j] * x[j])
//
// A row whose value is 0 is never read. Each sum has one owner, so no atomics are needed.
#pragma once

#include "core/arrays.h"
#include "core/log_sum.h"

#define ENGAGE_BAD_ADJACENCY \
  "adjacency must be as engage_ops.adjacency made it, with a row of x for each node"

namespace engage {

// An optional array for each plane. Neighbouring planes may share one, as the heads of a view do.
struct PerPlane {
  const void* data;
  int64_t stride, sharing;

  template <class T>
  ENGAGE_INLINE const T* of(int64_t plane) const {
    return data ? static_cast<const T*>(data) + plane / sharing * stride : nullptr;
  }
};

// GAT's weights are made anew wherever they are needed, so that nothing is stored per edge.
struct Attention {
  PerPlane terms;     // [nodes, 2]: what a node adds to a logit as its source, and as its target
  PerPlane log_sums;  // [nodes]: the log of each target's denominator
  float negative_slope;
  bool transposed;  // rows are sources
  bool sloped;      // each weight times the derivative of its logit's LeakyReLU
};

struct Aggregate {
  const int64_t* offsets;  // [pattern_rows + 1]
  const int32_t* columns;  // [entries]
  int64_t pattern_rows, entries;

  // The pattern's row for each row of the result, or null for all in order. Below 0 is padding.
  const int64_t* chosen;
  // Whether x holds only the chosen rows. They are whole graphs, so each neighbour is as far from
  // its row as in the pattern: a batch needs no pattern of its own.
  bool windowed;

  PerPlane values, diagonal, scale, x;
  PerPlane affine;  // [2, width]: x stands for x * affine[0] + affine[1]
  Attention attention;
  int64_t planes, x_rows, rows, width;
  bool is_double;
  void* out;  // [planes, rows, width]
};

struct SparseRow {
  int64_t id = -1;  // in the pattern
  int64_t own = 0;  // in x
  int64_t begin = 0, end = 0;
  bool valid = true;

  ENGAGE_INLINE SparseRow() {}

  ENGAGE_INLINE SparseRow(const Aggregate& job, int64_t row) {
    const int64_t wanted = job.chosen ? job.chosen[row] : row;
    valid = wanted < job.pattern_rows;
    if (wanted < 0 || !valid) return;
    const int64_t first = job.offsets[wanted], beyond = job.offsets[wanted + 1];
    valid = 0 <= first && first <= beyond && beyond <= job.entries;
    if (valid) id = wanted, own = job.windowed ? row : wanted, begin = first, end = beyond;
  }

  ENGAGE_INLINE bool is_real() const { return id >= 0; }
  ENGAGE_INLINE int64_t x_row(int64_t column) const { return column - id + own; }
};

// The weights of one plane.
template <class T>
struct Weights {
  const T *values, *diagonal, *scale, *terms, *log_sums;
  T negative_slope;
  bool transposed, sloped;

  ENGAGE_INLINE Weights(const Aggregate& job, int64_t plane)
      : values(job.values.of<T>(plane)),
        diagonal(job.diagonal.of<T>(plane)),
        scale(job.scale.of<T>(plane)),
        terms(job.attention.terms.of<T>(plane)),
        log_sums(job.attention.log_sums.of<T>(plane)),
        negative_slope(job.attention.negative_slope),
        transposed(job.attention.transposed),
        sloped(job.attention.sloped) {}

  ENGAGE_INLINE T value(int64_t entry) const { return values ? values[entry] : T(1); }
  ENGAGE_INLINE T loop(const SparseRow& row) const {
    return diagonal && row.is_real() ? diagonal[row.id] : 0;
  }
  ENGAGE_INLINE T scale_of(int64_t node) const { return scale ? scale[node] : T(1); }

  ENGAGE_INLINE T logit(int64_t source, int64_t target) const {
    const T sum = terms[2 * source] + terms[2 * target + 1];
    return sum > 0 ? sum : sum * negative_slope;
  }

  // What multiplies the value of the entry in that column, which must have a row in x.
  ENGAGE_INLINE T factor(const SparseRow& row, int64_t column) const {
    if (!terms) return scale_of(column);
    const int64_t other = row.x_row(column), target = transposed ? other : row.own;
    const T raw = logit(transposed ? row.own : other, target);
    const T weight = std::exp(raw - log_sums[target]);
    return sloped && raw <= 0 ? weight * negative_slope : weight;
  }
};

ENGAGE_INLINE bool has_row(const Aggregate& job, const SparseRow& row, int64_t column) {
  return in_range(row.x_row(column), job.x_rows) & (!job.windowed | in_range(column, job.pattern_rows));
}

// The logits of every `step`-th kept entry from `first` on. Only part 0 counts the row's own loop.
template <class T>
ENGAGE_INLINE LogSum<T> sum_logits(const Aggregate& job, const Weights<T>& weights, const SparseRow& row,
                                   int first, int step, bool& valid) {
  valid = row.valid;
  LogSum<T> sum{row.is_real() ? weights.logit(row.own, row.own) : T(0), T(first == 0)};
  for (int64_t entry = row.begin + first; entry < row.end; entry += step) {
    const int64_t column = job.columns[entry];
    if (!has_row(job, row, column)) {
      valid = false;
    } else if (const T value = weights.value(entry); value != 0) {
      sum.merge({weights.logit(row.x_row(column), row.own), value});
    }
  }
  return sum;
}

}  // namespace engage
