// Neighbour search: the minima of a tile, and the per-row steps of core/knn.h on one warp each.
#include "core/faults.h"
#include "cuda/packs.cuh"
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
  if (warp_in_grid() < job.sample_count() * job.sample_count())
    measure_samples<T>(WarpTeam{}, job, int(warp_in_grid()));
}

ENGAGE_KERNEL void choose_anchors_kernel(const KnnSetup job) {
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

ENGAGE_INLINE int64_t panels_of(const Tile& tile) { return ceil_div(tile.columns, kWarpQuads); }

// One warp takes kGroup rows of kWarpQuads columns, and reads them once for both kinds of minimum.
ENGAGE_KERNEL void find_minima_kernel(const KnnTile job) {
  using Floats = Pack<float, kQuad>;
  constexpr int kInFlight = 4, kGroupLanes = kGroup / kQuad;
  const Search& search = job.search;
  const Tile& tile = job.tile;
  const int64_t row_group = warp_in_grid() / panels_of(tile);
  if (row_group >= tile.rows / kGroup) return;
  // Lanes beyond the tile repeat its last quad, to stay in step for the shuffles.
  const int64_t wanted = warp_in_grid() % panels_of(tile) * kWarpQuads + lane() * kQuad;
  const int64_t column = lesser(wanted, tile.columns - kQuad), other = tile.column_begin + column;
  const auto anchors = Pack<int32_t, kQuad>::load(search.anchors() + other);
  const Floats lengths = Floats::load(search.lengths() + other);
  Floats column_least{{kInfinity, kInfinity, kInfinity, kInfinity}};
  for (int64_t first = row_group * kGroup; first < (row_group + 1) * kGroup; first += kInFlight) {
    Floats cosines[kInFlight];
    ENGAGE_UNROLL
    for (int r = 0; r < kInFlight; ++r) {
      cosines[r] = Floats::load(job.cosines + (first + r) * tile.columns + column);
    }
    float least[kInFlight];
    ENGAGE_UNROLL
    for (int r = 0; r < kInFlight; ++r) {
      const int64_t point = tile.row_begin + first + r;
      const Floats other_terms = Floats::load(search.terms_to_anchor(search.anchors()[point]) + other);
      const float length = search.lengths()[point];
      least[r] = kInfinity;
      ENGAGE_UNROLL
      for (int i = 0; i < kQuad; ++i) {
        const float bound = lower_bound(search.terms_of_row(point)[anchors.at[i]] + other_terms.at[i],
                                        length * lengths.at[i], cosines[r].at[i], job.cosine_error);
        least[r] = lesser(least[r], bound);
        column_least.at[i] = lesser(column_least.at[i], bound);
      }
    }
    ENGAGE_UNROLL
    for (int r = 0; r < kInFlight; ++r) {
      least[r] = warp_reduce(least[r], [](float a, float b) { return lesser(a, b); }, kGroupLanes);
      if (wanted == column && lane() % kGroupLanes == 0) {
        job.row_minima[((first + r) * tile.columns + column) / kGroup] = least[r];
      }
    }
  }
  if (wanted != column || column < tile.first_mirrored()) return;
  ENGAGE_UNROLL
  for (int i = 0; i < kQuad; ++i) {
    job.column_minima[(column + i) * (tile.rows / kGroup) + row_group] = column_least.at[i];
  }
}

template <class T>
ENGAGE_KERNEL void refine_lines_kernel(const KnnTile job) {
  if (warp_in_grid() < job.tile.lines()) refine_line<T>(WarpTeam{}, job, warp_in_grid());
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

void knn_tile(const KnnTile& job, Queue queue) {
  using namespace cuda;
  launch_warps(find_minima_kernel, job.tile.rows / kGroup * panels_of(job.tile), job, queue);
  const auto refine =
      job.search.z.type == Real::kFloat32 ? refine_lines_kernel<float> : refine_lines_kernel<double>;
  launch_warps(refine, job.tile.lines(), job, queue);
}

}  // namespace engage::backend
