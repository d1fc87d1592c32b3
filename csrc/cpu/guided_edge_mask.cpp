// Edge masks, a batch at a time, as short loops that each vectorise.
#include <algorithm>
#include <atomic>

#include "core/faults.h"
#include "cpu/checks.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "cpu/stages.h"
#include "cpu/thresholds.h"

namespace engage::cpu {
namespace {

// Copies one row's ends to 32 bits. False if one of them is no node.
template <class Index>
bool load_ends(const Indices& edges, int row, int64_t first, int count, int64_t nodes, uint32_t* ends) {
  const int64_t stride = edges.column_stride;
  const Index* source = static_cast<const Index*>(edges.data) + row * edges.row_stride + first * stride;
  using Unsigned = std::make_unsigned_t<Index>;
  const auto copy = [&](int64_t step) {
    Unsigned signs = 0;  // the top bit is set by a negative index, or by one beyond the last node
    for (int i = 0; i < count; ++i) {
      const Unsigned end = source[i * step];
      signs |= end | (Unsigned(nodes - 1) - end);
      ends[i] = uint32_t(end);
    }
    return Index(signs) >= 0;
  };
  return stride == 1 ? copy(1) : copy(stride);
}

bool load_ends(const Augment& job, int row, int64_t first, int count, uint32_t* ends) {
  const Indices& edges = job.edges.edge_index;
  return edges.is_int64 ? load_ends<int64_t>(edges, row, first, count, job.nodes, ends)
                        : load_ends<int32_t>(edges, row, first, count, job.nodes, ends);
}

// Drawing is all arithmetic, so the next batch's ends can come from memory meanwhile.
ENGAGE_INLINE void prefetch_ends(const Indices& edges, int64_t first) {
  const int64_t bytes = edges.is_int64 ? 8 : 4;
  for (int64_t column = first; column < first + Words::kCount; column += 8) {
    const char* source = static_cast<const char*>(edges.data) +
                         lesser(column, edges.columns - 1) * edges.column_stride * bytes;
    __builtin_prefetch(source, 0, 2);
    __builtin_prefetch(source + edges.row_stride * bytes, 0, 2);
  }
}

// Turns the ends of each edge into its counter, in place, and draws from it.
void draw_bits(const Augment& job, int64_t first, int count, uint32_t* low, uint32_t* high, uint32_t* bits) {
  const int whole = int(ceil_div(count, Words::kCount)) * Words::kCount;
  for (int i = count; i < whole; ++i) low[i] = high[i] = 0;
  if (job.edges.undirected) {
    for (int i = 0; i < count; ++i) {
      const uint32_t source = low[i], target = high[i];
      low[i] = lesser(source, target);
      high[i] = greater(source, target);
    }
  } else {
    for (int i = 0; i < count; ++i) low[i] = uint32_t(first) + i, high[i] = uint32_t(first >> 32);
  }
  const Draws kind = job.edges.undirected ? Draws::kNodePairs : Draws::kEdgeColumns;
  const uint64_t seed = job.seed.value();
  const Indices edges = job.edges.edge_index;
  for (int i = 0; i < whole; i += Words::kCount) {
    if constexpr (Words::kCount > 1) prefetch_ends(edges, first + kBatch + i);
    draw_words(seed, kind, Words(low + i), Words(high + i)).word[0].store_to(bits + i);
  }
}

bool park_batch(const Augment& job, Statistics& statistics, int64_t first, int count) {
  alignas(64) uint32_t sources[kBatch], targets[kBatch], bits[kBatch];
  alignas(64) float importance[kBatch];
  if (!load_ends(job, 0, first, count, sources) || !load_ends(job, 1, first, count, targets)) {
    return false;
  }
  const float* scores = job.scores;
  for (int i = 0; i < count; ++i) importance[i] = edge_importance(scores[sources[i]], scores[targets[i]]);
  statistics.add(first, count, importance, sources);
  draw_bits(job, first, count, sources, targets, bits);
  uint8_t* __restrict high = job.edges.mask1 + first;
  uint8_t* __restrict low = job.edges.mask2 + first;
  for (int i = 0; i < count; ++i) {
    const ParkedEdge parked = ParkedEdge::park(importance[i], bernoulli(bits[i], importance[i]));
    high[i] = parked.high;
    low[i] = parked.low;
  }
  return true;
}

void decide_batch(const Augment& job, const Thresholds& thresholds, int64_t first, int count) {
  alignas(64) int16_t cut[kBatch];
  alignas(64) uint8_t protect[kBatch];
  alignas(64) uint32_t sources[kBatch];
  if (thresholds.per_node) {
    load_ends(job, 0, first, count, sources);
    for (int i = 0; i < count; ++i) cut[i] = ParkedEdge::threshold_bucket(thresholds.per_node[sources[i]]);
  } else {
    std::fill_n(cut, count, ParkedEdge::threshold_bucket(thresholds.shared));
  }
  uint8_t* __restrict mask1 = job.edges.mask1 + first;
  uint8_t* __restrict mask2 = job.edges.mask2 + first;
  uint8_t undecided = 0;
  for (int i = 0; i < count; ++i) {
    const int16_t bucket = ParkedEdge{mask1[i], mask2[i]}.bucket();
    protect[i] = bucket > cut[i];
    undecided |= bucket == cut[i];
  }
  const Indices& edges = job.edges.edge_index;
  for (int i = 0; undecided && i < count; ++i) {
    if (ParkedEdge{mask1[i], mask2[i]}.bucket() != cut[i]) continue;
    const int64_t source = edges.at(0, first + i), target = edges.at(1, first + i);
    protect[i] = is_protected(edge_importance(job.scores[source], job.scores[target]), thresholds.at(source));
  }
  for (int i = 0; i < count; ++i) {
    const Keep<uint8_t> kept(protect[i], ParkedEdge{mask1[i], mask2[i]}.drawn());
    mask1[i] = kept.view1;
    mask2[i] = kept.view2;
  }
}

}  // namespace

void mask_edges(const Augment& job) {
  const int64_t edges = job.edges.edge_index.columns;
  Statistics statistics(job.graphs, job.edges.cutoff, edges);
  std::atomic<bool> valid = true;
  for_each_batch(edges, 8, [&](int64_t first, int count) {
    if (!park_batch(job, statistics, first, count)) valid = false;
  });
  if (!valid) check_indices(job.edges.edge_index, job.nodes, ENGAGE_BAD_EDGE);
  const Thresholds thresholds = statistics.thresholds();
  for_each_batch(edges, 1, [&](int64_t first, int count) { decide_batch(job, thresholds, first, count); });
}

}  // namespace engage::cpu
