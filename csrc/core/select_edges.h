// Compaction of edge_index under two masks: count, allocate, write.
#pragma once

#include "core/arrays.h"

namespace engage {

struct KeptCounts {
  int64_t view[2];

  ENGAGE_INLINE void merge(const KeptCounts& other) {
    view[0] += other.view[0];
    view[1] += other.view[1];
  }
};

// Each back end cuts the edges into at most this many parts.
constexpr int kMaxParts = 1 << 15;

struct SelectEdges {
  Indices edge_index;
  const uint8_t* masks[2];
  KeptCounts* parts;  // scratch, [kMaxParts]: filled by counting, read by writing
  KeptCounts total;
  void* outputs[2];  // [2, total.view[v]] each, in edge_index's dtype
};

}  // namespace engage
