// From importances to thresholds, across the grid, with no floating-point atomics.
#pragma once

#include "core/keep_rule.h"
#include "cuda/threads.cuh"

namespace engage::cuda {

// Leaves each working block's moments in `partials`. The whole block must call it.
ENGAGE_DEVICE void publish(Moments moments, Moments* partials, int blocks) {
  if (int(blockIdx.x) >= blocks) return;
  moments = block_merge(moments);
  if (threadIdx.x == 0) partials[blockIdx.x] = moments;
}

// After a grid_sync(): the total of what was published, in warp 0 of every block.
ENGAGE_DEVICE Moments collect(const Moments* partials, int blocks) {
  Moments total = Moments::none();
  if (warp_in_block() != 0) return total;
  for (int block = lane(); block < blocks; block += kWarp) total.merge(partials[block]);
  return warp_reduce(total, Merge{});
}

// One thread's share of a stage's statistics.
class Statistics {
 public:
  ENGAGE_DEVICE Statistics(const Graphs& graphs, const Cutoff& cutoff)
      : graphs_(graphs), per_graph_(cutoff.per_graph) {}

  // The value belongs to the graph of node `owner`.
  ENGAGE_DEVICE void add(uint32_t owner, float value) {
    if (per_graph_ && !cursor_.contains(owner)) {
      flush();
      cursor_.seek(graphs_, owner);
    }
    moments_.add(value);
  }

  // The whole block must call it.
  ENGAGE_DEVICE void finish(Moments* partials, int blocks) {
    if (!per_graph_) return publish(moments_, partials, blocks);
    // Most blocks end inside one graph. Merging them first spares a huge graph a flood of atomics.
    if (cursor_.graph != block_broadcast(cursor_.graph)) flush();
    moments_ = block_merge(moments_);
    if (threadIdx.x == 0) flush();
  }

 private:
  ENGAGE_DEVICE void flush() {
    if (moments_.count > 0) per_graph_[cursor_.graph].merge(moments_);
    moments_ = Moments::none();
  }

  const Graphs& graphs_;
  SharedMoments* per_graph_;
  GraphCursor cursor_;
  Moments moments_ = Moments::none();
};

ENGAGE_DEVICE void clear_statistics(const Graphs& graphs, const Cutoff& cutoff) {
  if (!cutoff.per_graph) return;
  auto* words = reinterpret_cast<unsigned long long*>(cutoff.per_graph);
  for_each_in_grid(graphs.count() * int64_t(sizeof(SharedMoments) / sizeof *words),
                   [&](int64_t word) { words[word] = 0; });
}

// After a grid_sync(). Thresholds per graph may be used after one more.
ENGAGE_DEVICE Thresholds find_thresholds(const Augment& job, const Cutoff& cutoff, const Moments* partials,
                                         int blocks) {
  if (!cutoff.per_graph) {
    const Moments total = collect(partials, blocks);
    return {block_broadcast(threadIdx.x == 0 ? total.threshold(cutoff.lambda) : 0.f), nullptr};
  }
  const WarpRun run(job.nodes, kWarp);
  GraphCursor cursor;
  float threshold = 0;
  for (int64_t node = run.begin + lane(); node < run.end; node += kWarp) {
    if (!cursor.contains(uint32_t(node))) {
      cursor.seek(job.graphs, uint32_t(node));
      threshold = cutoff.per_graph[cursor.graph].threshold(cutoff.lambda);
    }
    cutoff.per_node[node] = threshold;
  }
  return {0, cutoff.per_node};
}

}  // namespace engage::cuda
