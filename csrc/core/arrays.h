// Tensors as the kernels see them: pointers, sizes and strides.
#pragma once

#include "core/portable.h"

namespace engage {

enum class Real { kFloat16, kBFloat16, kFloat32, kFloat64 };

// A matrix of floats whose rows are each contiguous.
struct Rows {
  const void* data;
  Real type;
  int64_t count, width, stride;

  template <class T>
  ENGAGE_INLINE const T* row(int64_t index) const {
    return static_cast<const T*>(data) + index * stride;
  }
};

// An int32 or int64 matrix with any strides.
struct Indices {
  const void* data;
  bool is_int64;
  int64_t rows, columns, row_stride, column_stride;

  ENGAGE_INLINE int64_t at(int64_t row, int64_t column) const {
    const int64_t offset = row * row_stride + column * column_stride;
    return is_int64 ? static_cast<const int64_t*>(data)[offset] : static_cast<const int32_t*>(data)[offset];
  }
};

ENGAGE_INLINE bool in_range(int64_t index, int64_t count) { return uint64_t(index) < uint64_t(count); }

// The node offsets of a batch (`ptr`). Without a batch, `offsets` has no rows.
struct Graphs {
  Indices offsets;

  ENGAGE_INLINE bool given() const { return offsets.rows > 0; }
  ENGAGE_INLINE int64_t count() const { return offsets.columns - 1; }
  ENGAGE_INLINE int64_t begin(int64_t graph) const { return offsets.at(0, graph); }
  ENGAGE_INLINE int64_t end(int64_t graph) const { return begin(graph + 1); }

  ENGAGE_INLINE bool is_valid_at(int64_t position, int64_t nodes) const {
    const int64_t offset = begin(position);
    return (position == 0 ? offset == 0 : offset >= begin(position - 1)) &&
           (position < count() || offset == nodes);
  }
};

// Finds a node's graph, at little cost when nodes come in order. Needs valid offsets.
struct GraphCursor {
  int32_t graph = -1, begin = 0, end = 0;

  ENGAGE_INLINE bool contains(uint32_t node) const { return node - begin < uint32_t(end - begin); }

  ENGAGE_INLINE void seek(const Graphs& graphs, uint32_t node) {
    if (contains(node)) return;
    if (int32_t(node) >= end && node < graphs.end(graph + 1)) {
      ++graph;
    } else {
      graph = 0;
      for (int32_t beyond = int32_t(graphs.count()); beyond - graph > 1;) {
        const int32_t middle = graph + (beyond - graph) / 2;
        if (graphs.begin(middle) <= node) {
          graph = middle;
        } else {
          beyond = middle;
        }
      }
    }
    begin = int32_t(graphs.begin(graph));
    end = int32_t(graphs.end(graph));
  }
};

}  // namespace engage
