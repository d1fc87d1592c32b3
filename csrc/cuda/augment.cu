// The one kernel behind every augmentation op. Its stages meet at grid-wide barriers, and every
// branch around a barrier depends on the job alone.
#include "cuda/guided_edge_mask.cuh"
#include "cuda/guided_features.cuh"
#include "cuda/sam_scores.cuh"

namespace engage::cuda {
namespace {

ENGAGE_DEVICE void prepare_graphs(const Augment& job) {
  for_each_in_grid(job.graphs.count() + 1, [&](int64_t position) {
    ENGAGE_REQUIRE(job.graphs.is_valid_at(position, job.nodes), ENGAGE_BAD_PTR);
  });
  clear_statistics(job.graphs, job.edges.cutoff);
  clear_statistics(job.graphs, job.features.cutoff);
  grid_sync();
}

ENGAGE_DEVICE void draw_views(const Augment& job, Moments* edge_partials, Moments* node_partials) {
  const bool is_int64 = job.edges.edge_index.is_int64;
  int edge_blocks = 0;
  if (job.edges.enabled) {
    edge_blocks =
        is_int64 ? park_edges<int64_t>(job, edge_partials) : park_edges<int32_t>(job, edge_partials);
  }
  const int node_blocks = survey_scores(job, node_partials);
  grid_sync();

  Thresholds for_edges{}, for_features{};
  if (job.edges.enabled) for_edges = find_thresholds(job, job.edges.cutoff, edge_partials, edge_blocks);
  if (job.features.enabled) {
    for_features = find_thresholds(job, job.features.cutoff, node_partials, node_blocks);
  }
  if (job.edges.cutoff.per_graph || job.features.cutoff.per_graph) grid_sync();

  if (job.edges.enabled) {
    is_int64 ? decide_edges<int64_t>(job, for_edges) : decide_edges<int32_t>(job, for_edges);
  }
  if (job.features.enabled) {
    with_element_type(job.features.element_bytes,
                      [&](auto zero) { mask_features<decltype(zero)>(job, for_features); });
  }
}

ENGAGE_KERNEL void augment_kernel(const Augment job) {
  if (job.graphs.given()) prepare_graphs(job);
  if (job.scoring.pool) pool_graphs(job);
  if (job.scoring.score) score_nodes(job, job.partials);
  if (!job.edges.enabled && !job.features.enabled) return;
  if (job.scoring.score) grid_sync();
  draw_views(job, job.partials + kMaxBlocks, job.partials + 2 * kMaxBlocks);
}

// Enough for the largest stage, and no more: a barrier costs more in a larger grid.
int64_t blocks_wanted(const Augment& job) {
  int64_t blocks = WarpRun::blocks_for(greater(job.nodes, job.edges.edge_index.columns), kWarpQuads);
  if (job.graphs.given()) blocks = greater(blocks, WarpRun::blocks_for(job.nodes, kWarp));
  blocks = greater(blocks, WarpRun::blocks_for(job.nodes * job.scoring.z.width, kWarpQuads));
  if (job.features.enabled) {
    const int step = kWarp * elements_per_thread(job.features.element_bytes);
    blocks = greater(blocks, WarpRun::blocks_for(job.nodes * job.features.width, step));
  }
  return blocks;
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

void prepare_memory(void*, size_t) {}

void augment(const Augment& job, Queue queue) {
  const int64_t blocks = lesser<int64_t>(cuda::blocks_wanted(job), cuda::resident_blocks(queue));
  cuda::launch(cuda::augment_kernel, blocks, job, queue, cuda::Launch::kCooperative);
}

}  // namespace engage::backend
