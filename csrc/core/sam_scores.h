// Equation 5 and Algorithm 1: the parts that do not depend on the device.
#pragma once

#include "core/arrays.h"

namespace engage {

// A node's embedding projected on the direction of its neighbourhood's sum. Products are summed in
// float64, so that no float32 input overflows or underflows.
struct Projection {
  double dot, squared_length;

  ENGAGE_INLINE void add(double direction, double own) {
    dot += direction * own;
    squared_length += direction * direction;
  }

  ENGAGE_INLINE void merge(const Projection& other) {
    dot += other.dot;
    squared_length += other.squared_length;
  }

  // The raw score. NaN reports an embedding that is not finite.
  ENGAGE_INLINE float activation() const {
    if (squared_length == 0) return 0.f;
    const float value = float(dot / sqrt(squared_length));
    return fabsf(value) < kInfinity && squared_length < kInfinity ? greater(value, 0.f) : NAN;
  }
};

// Raw scores are float32. If even the largest is below this, float64 embeddings may have underflowed.
constexpr float kTinyScore = 1e-36f;

ENGAGE_INLINE bool may_have_underflowed(const Rows& z, float largest_score) {
  return z.type == Real::kFloat64 && largest_score < kTinyScore;
}

ENGAGE_INLINE bool is_too_small(double value) { return value != 0 && fabs(value) < kTinyScore; }

// Mean pooling cuts the nodes into chunks of equal length, so that a huge graph is shared out like
// many small ones. A piece is what one graph has in one chunk. Its sum goes to row graph + chunk of
// `pieces`, which no other piece shares. Sums are float64: identical nodes must pool to identical
// means whatever the graph's size, or rescaling would blow rounding noise up to [0, 1].
struct Pooling {
  int64_t chunk_nodes;
  double* pieces;  // [graphs + chunks, width]
  double* means;   // [graphs, width]

  static int64_t chunk_nodes_for(const Rows& z) {
    return greater<int64_t>(16, greater(z.count * z.width >> 18, z.count >> 12));
  }

  ENGAGE_INLINE int64_t chunks(int64_t nodes) const { return ceil_div(nodes, chunk_nodes); }

  // Calls visit(row of pieces, first node, last node + 1).
  template <class Visit>
  ENGAGE_INLINE void for_each_piece(const Graphs& graphs, int64_t nodes, int64_t chunk, Visit visit) const {
    GraphCursor cursor;
    const int64_t chunk_end = lesser(nodes, (chunk + 1) * chunk_nodes);
    for (int64_t node = chunk * chunk_nodes; node < chunk_end; node = cursor.end) {
      cursor.seek(graphs, uint32_t(node));
      visit(cursor.graph + chunk, node, lesser<int64_t>(cursor.end, chunk_end));
    }
  }
};

}  // namespace engage
