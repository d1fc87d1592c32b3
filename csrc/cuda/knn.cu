// Neighbour search: the direct search and the set-up, with the per-row steps of core/ on one warp each.
#include "core/faults.h"
#include "cuda/team.cuh"

namespace engage::cuda {
namespace {

ENGAGE_DEVICE void require_finite(bool finite, const Search& search) {
  ENGAGE_REQUIRE(finite || search.first_query > 0, ENGAGE_BAD_EMBEDDING);
  ENGAGE_REQUIRE(finite, ENGAGE_BAD_BASE);
}

template <class T>
ENGAGE_KERNEL void search_directly_kernel(const Search job) {
  if (warp_in_grid() >= job.z.count) return;
  const bool finite = search_directly<T>(WarpTeam{}, job, warp_in_grid(), [](int64_t) { return true; });
  require_finite(finite, job);
}

template <class T>
ENGAGE_KERNEL void measure_samples_kernel(const KnnSetup job) {
  for_each_in_grid(job.table_words(), [&](int64_t word) { job.owners[word] = 0; });
  if (warp_in_grid() < job.sample_count() * job.sample_count())
    measure_samples<T>(WarpTeam{}, job, int(warp_in_grid()));
}

// One warp does the choosing, so the block first brings what it reads again and again into shared memory.
ENGAGE_KERNEL void choose_anchors_kernel(KnnSetup job) {
  struct Gaps {
    float at[(kSamples + 1) * kSamples];
  };
  Gaps& gaps = block_shared<Gaps>();
  for_each_in_grid(job.sample_count() * kSamples, [&](int64_t pair) { gaps.at[pair] = job.log_gaps[pair]; });
  __syncthreads();
  job.log_gaps = gaps.at;
  if (warp_in_grid() == 0) choose_anchors(WarpTeam{}, job);
}

template <class T>
ENGAGE_KERNEL void measure_rows_kernel(const KnnSetup job) {
  if (warp_in_grid() >= job.search.padded) return;
  const bool finite = measure_row<T, __half>(WarpTeam{}, job, warp_in_grid());
  require_finite(finite, job.search);
}

ENGAGE_KERNEL void enter_rows_kernel(const KnnSetup job) {
  if (warp_in_grid() < job.search.padded) enter_row(WarpTeam{}, job, warp_in_grid());
}

template <class T>
void set_up(const KnnSetup& job, backend::Queue queue) {
  launch_warps(measure_samples_kernel<T>, job.sample_count() * job.sample_count(), job, queue);
  launch_warps(choose_anchors_kernel, 1, job, queue);
  launch_warps(measure_rows_kernel<T>, job.search.padded, job, queue);
  launch_warps(enter_rows_kernel, job.search.padded, job, queue);
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

void knn_direct(const Search& job, Queue queue) {
  using namespace cuda;
  const auto search =
      job.z.type == Real::kFloat32 ? search_directly_kernel<float> : search_directly_kernel<double>;
  launch_warps(search, job.z.count, job, queue);
}

void knn_setup(const KnnSetup& job, Queue queue) {
  if (job.operand_type != OperandType::kFloat16) throw std::runtime_error("CUDA multiplies in float16");
  job.search.z.type == Real::kFloat32 ? cuda::set_up<float>(job, queue) : cuda::set_up<double>(job, queue);
}

void fixed_product(const FixedProduct&) { throw std::runtime_error("CUDA multiplies in float16"); }

void knn_tile(const KnnTile&) { throw std::runtime_error("CUDA takes minima, not cosines"); }

}  // namespace engage::backend
