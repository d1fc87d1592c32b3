// Edge masks in two passes. A thread decides the same edges that it parked.
#pragma once

#include "core/faults.h"
#include "core/philox.h"
#include "cuda/packs.cuh"
#include "cuda/thresholds.cuh"

namespace engage::cuda {

// A quad's four bytes of one mask, held in one register. Masks are freshly allocated, so aligned.
struct QuadBytes {
  uint32_t word = 0;

  ENGAGE_DEVICE uint8_t get(int i) const { return uint8_t(word >> 8 * i); }
  ENGAGE_DEVICE void set(int i, uint8_t byte) { word |= uint32_t(byte) << 8 * i; }

  ENGAGE_DEVICE void load(const uint8_t* source, int64_t count) {
    if (count >= kQuad) word = *reinterpret_cast<const uint32_t*>(source);
    for (int i = 0; count < kQuad && i < count; ++i) set(i, source[i]);
  }

  ENGAGE_DEVICE void store(uint8_t* target, int64_t count) const {
    if (count >= kQuad) *reinterpret_cast<uint32_t*>(target) = word;
    for (int i = 0; count < kQuad && i < count; ++i) target[i] = get(i);
  }
};

template <class Index>
ENGAGE_DEVICE Pack<Index, kQuad> load_ends(const Indices& edges, int row, int64_t first, int64_t count) {
  const Index* ends = static_cast<const Index*>(edges.data) + row * edges.row_stride;
  return Pack<Index, kQuad>::stream(ends + first * edges.column_stride, count, edges.column_stride);
}

// Returns the number of blocks that published moments.
template <class Index>
ENGAGE_DEVICE int park_edges(const Augment& job, Moments* partials) {
  const EdgeStage& stage = job.edges;
  const uint64_t seed = job.seed.value();
  const Draws kind = stage.undirected ? Draws::kNodePairs : Draws::kEdgeColumns;
  const WarpRun run(stage.edge_index.columns, kWarpQuads);
  Statistics statistics(job.graphs, stage.cutoff);
  for_each_quad(run, [&](int64_t first, int64_t count) {
    const auto sources = load_ends<Index>(stage.edge_index, 0, first, count);
    const auto targets = load_ends<Index>(stage.edge_index, 1, first, count);
    bool valid = true;
    ENGAGE_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      valid &= in_range(sources.at[i], job.nodes) & in_range(targets.at[i], job.nodes);
    }
    ENGAGE_REQUIRE(valid, ENGAGE_BAD_EDGE);

    // No branch in this loop, so that all eight gathers are in flight together.
    float importance[kQuad];
    QuadBytes high, low;
    ENGAGE_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      const uint32_t source = uint32_t(sources.at[i]), target = uint32_t(targets.at[i]);
      importance[i] = edge_importance(job.scores[source], job.scores[target]);
      const uint32_t counter_low = stage.undirected ? lesser(source, target) : uint32_t(first) + i;
      const uint32_t counter_high = stage.undirected ? greater(source, target) : uint32_t(first >> 32);
      const uint32_t bits = draw_words(seed, kind, counter_low, counter_high).word[0];
      const ParkedEdge parked = ParkedEdge::park(importance[i], bernoulli(bits, importance[i]));
      high.set(i, parked.high);
      low.set(i, parked.low);
    }
    high.store(stage.mask1 + first, count);
    low.store(stage.mask2 + first, count);
    ENGAGE_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      if (i < count) statistics.add(uint32_t(sources.at[i]), importance[i]);
    }
  });
  statistics.finish(partials, run.blocks);
  return run.blocks;
}

template <class Index>
ENGAGE_DEVICE void decide_quad(const Augment& job, const Thresholds& thresholds, int64_t first, int64_t count,
                               QuadBytes high, QuadBytes low) {
  const EdgeStage& stage = job.edges;
  Pack<Index, kQuad> sources{};
  if (thresholds.per_node) sources = load_ends<Index>(stage.edge_index, 0, first, count);
  QuadBytes mask1, mask2;
  ENGAGE_UNROLL
  for (int i = 0; i < kQuad; ++i) {
    const ParkedEdge parked{high.get(i), low.get(i)};
    const float threshold = thresholds.at(sources.at[i]);
    const int cut = ParkedEdge::threshold_bucket(threshold);
    bool protect = parked.bucket() > cut;
    if (parked.bucket() == cut && i < count) {
      protect = is_protected(edge_importance(job.scores[stage.edge_index.at(0, first + i)],
                                             job.scores[stage.edge_index.at(1, first + i)]),
                             threshold);
    }
    const Keep<uint32_t> kept(protect, parked.drawn());
    mask1.set(i, kept.view1);
    mask2.set(i, kept.view2);
  }
  mask1.store(stage.mask1 + first, count);
  mask2.store(stage.mask2 + first, count);
}

template <class Index>
ENGAGE_DEVICE void decide_edges(const Augment& job, const Thresholds& thresholds) {
  // A quad is only eight bytes, so several are loaded before the first is used.
  constexpr int kInFlight = 4;
  const EdgeStage& stage = job.edges;
  const WarpRun run(stage.edge_index.columns, kWarpQuads);
  // Backwards: what was parked last is still in the cache.
  const int64_t last_step = run.begin + (ceil_div(run.end - run.begin, kWarpQuads) - 1) * kWarpQuads;
  for (int64_t step = last_step; step >= run.begin; step -= kInFlight * kWarpQuads) {
    QuadBytes high[kInFlight], low[kInFlight];
    const auto for_each_in_flight = [&](auto visit) {
      ENGAGE_UNROLL
      for (int q = 0; q < kInFlight; ++q) {
        const int64_t first = step - q * kWarpQuads + lane() * kQuad;
        if (first >= run.begin && first < run.end) visit(q, first, run.end - first);
      }
    };
    for_each_in_flight([&](int q, int64_t first, int64_t count) {
      high[q].load(stage.mask1 + first, count);
      low[q].load(stage.mask2 + first, count);
    });
    for_each_in_flight([&](int q, int64_t first, int64_t count) {
      decide_quad<Index>(job, thresholds, first, count, high[q], low[q]);
    });
  }
}

}  // namespace engage::cuda
