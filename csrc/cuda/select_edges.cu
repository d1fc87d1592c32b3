// Counts the kept edges of each warp's run, then lets each warp compact its own.
// `parts` holds each block's count, and from kMaxBlocks on each warp's.
#include <vector>

#include "cuda/packs.cuh"

namespace engage::cuda {
namespace {

static_assert(kMaxBlocks * (1 + kBlockWarps) <= kMaxParts);

constexpr int kCountedPerThread = 16, kStep = kWarp * kCountedPerThread;

ENGAGE_KERNEL void count_edges_kernel(const SelectEdges job) {
  const WarpRun run(job.edge_index.columns, kStep);
  KeptCounts counts{};
  for (int64_t first = run.begin + lane() * kCountedPerThread; first < run.end; first += kStep) {
    ENGAGE_UNROLL
    for (int view = 0; view < 2; ++view) {
      const auto mask = Pack<uint8_t, kCountedPerThread>::stream(job.masks[view] + first, run.end - first);
      int kept = 0;
      ENGAGE_UNROLL
      for (const uint8_t byte : mask.at) kept += byte != 0;
      counts.view[view] += kept;
    }
  }
  const KeptCounts of_warp = warp_reduce(counts, Merge{}), of_block = block_merge(counts);
  if (lane() == 0) job.parts[kMaxBlocks + warp_in_grid()] = of_warp;
  if (threadIdx.x == 0) job.parts[blockIdx.x] = of_block;
}

ENGAGE_DEVICE KeptCounts kept_before_this_warp(const SelectEdges& job) {
  KeptCounts before{};
  for (unsigned block = lane(); block < blockIdx.x; block += kWarp) before.merge(job.parts[block]);
  if (lane() < warp_in_block()) before.merge(job.parts[kMaxBlocks + blockIdx.x * kBlockWarps + lane()]);
  return warp_reduce(before, Merge{});
}

template <class Index>
ENGAGE_KERNEL void select_edges_kernel(const SelectEdges job) {
  constexpr int kInFlight = 4;
  const Indices& edges = job.edge_index;
  const WarpRun run(edges.columns, kStep);
  KeptCounts next = kept_before_this_warp(job);
  for (int64_t first = run.begin; first < run.end; first += kInFlight * kWarp) {
    Index sources[kInFlight], targets[kInFlight];
    uint8_t masks[kInFlight][2];
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t edge = lesser(first + i * kWarp + lane(), run.end - 1);
      const Index* ends = static_cast<const Index*>(edges.data) + edge * edges.column_stride;
      sources[i] = ends[0];
      targets[i] = ends[edges.row_stride];
      masks[i][0] = job.masks[0][edge];
      masks[i][1] = job.masks[1][edge];
    }
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      ENGAGE_UNROLL
      for (int view = 0; view < 2; ++view) {
        const bool kept = masks[i][view] != 0 && first + i * kWarp + lane() < run.end;
        const unsigned kept_lanes = __ballot_sync(kWholeWarp, kept);
        if (kept) {
          Index* output = static_cast<Index*>(job.outputs[view]) + next.view[view] +
                          __popc(kept_lanes & ((1u << lane()) - 1));
          output[0] = sources[i];
          output[job.total.view[view]] = targets[i];
        }
        next.view[view] += __popc(kept_lanes);
      }
    }
  }
}

int64_t blocks_for(const SelectEdges& job, backend::Queue queue) {
  return lesser<int64_t>(WarpRun::blocks_for(job.edge_index.columns, kStep), resident_blocks(queue));
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

KeptCounts count_edges(const SelectEdges& job, Queue queue) {
  KeptCounts total{};
  std::vector<KeptCounts> of_blocks(cuda::blocks_for(job, queue));
  if (of_blocks.empty()) return total;
  cuda::launch(cuda::count_edges_kernel, of_blocks.size(), job, queue);
  cuda::copy_to_host(of_blocks.data(), job.parts, of_blocks.size() * sizeof total, queue);
  for (const KeptCounts& counts : of_blocks) total.merge(counts);
  return total;
}

void select_edges(const SelectEdges& job, Queue queue) {
  if (job.edge_index.columns == 0) return;
  const auto kernel =
      job.edge_index.is_int64 ? cuda::select_edges_kernel<int64_t> : cuda::select_edges_kernel<int32_t>;
  cuda::launch(kernel, cuda::blocks_for(job, queue), job, queue);
}

}  // namespace engage::backend
