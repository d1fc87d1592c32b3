// The loss: sums over a tile's negatives, the weights of the gradient, and the steps for each pair.
#include "cuda/packs.cuh"
#include "cuda/team.cuh"

namespace engage::cuda {
namespace {

ENGAGE_DEVICE float exponential(float x) { return fast_exp(x); }
ENGAGE_DEVICE double exponential(double x) { return exp(x); }

// Four neighbouring logits of one row.
template <class T>
ENGAGE_DEVICE Pack<T, kQuad> load_logits(const InfoNceTile& job, int64_t row, int64_t column) {
  const Tile& tile = job.tile;
  auto logits = Pack<T, kQuad>::load(static_cast<const T*>(job.cosines) + row * tile.columns + column);
  ENGAGE_UNROLL
  for (int i = 0; i < kQuad; ++i) {
    const bool counts = is_negative_pair(uint32_t(tile.row_begin + row),
                                         uint32_t(tile.column_begin + column) + i, uint32_t(job.points));
    logits.at[i] = counts ? logits.at[i] * T(job.inverse_temperature) : T(kExcluded);
  }
  return logits;
}

// Rescales the running sum once for all four.
template <class T>
ENGAGE_DEVICE void add_logits(LogSum<T>& total, const Pack<T, kQuad>& logits) {
  T peak = total.peak;
  ENGAGE_UNROLL
  for (const T logit : logits.at) peak = greater(peak, logit);
  total.sum *= exponential(total.peak - peak);
  total.peak = peak;
  ENGAGE_UNROLL
  for (const T logit : logits.at) total.sum += exponential(logit - peak);
}

template <class T>
ENGAGE_DEVICE void sum_row(const InfoNceTile& job, int64_t row) {
  LogSum<T> total{kExcluded, 0};
  const int64_t columns = job.tile.columns;
  int64_t column = lane() * kQuad;
  for (; column + kWarpQuads < columns; column += 2 * kWarpQuads) {
    const auto near = load_logits<T>(job, row, column), far = load_logits<T>(job, row, column + kWarpQuads);
    add_logits(total, near);
    add_logits(total, far);
  }
  if (column < columns) add_logits(total, load_logits<T>(job, row, column));
  total = warp_reduce(total, Merge{});
  if (lane() == 0) total.add_to(static_cast<T*>(job.per_row)[job.tile.row_begin + row]);
}

// One block sums kGroup columns. Each thread takes squares of four rows and four columns.
template <class T>
ENGAGE_DEVICE void sum_columns(const InfoNceTile& job, int64_t first_column) {
  constexpr int kAcross = kGroup / kQuad, kDown = kBlockThreads / kAcross;
  struct Totals {
    LogSum<T> of[kDown][kGroup];
  };
  Totals& shared = block_shared<Totals>();
  const int down = threadIdx.x / kAcross, across = threadIdx.x % kAcross * kQuad;
  LogSum<T> totals[kQuad];
  ENGAGE_UNROLL
  for (LogSum<T>& total : totals) total = {kExcluded, 0};
  for (int64_t row = down * kQuad; row < job.tile.rows; row += kDown * kQuad) {
    Pack<T, kQuad> square[kQuad];
    ENGAGE_UNROLL
    for (int r = 0; r < kQuad; ++r) square[r] = load_logits<T>(job, row + r, first_column + across);
    ENGAGE_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      add_logits(totals[i], {{square[0].at[i], square[1].at[i], square[2].at[i], square[3].at[i]}});
    }
  }
  ENGAGE_UNROLL
  for (int i = 0; i < kQuad; ++i) shared.of[down][across + i] = totals[i];
  __syncthreads();
  if (threadIdx.x >= kGroup) return;
  LogSum<T> total = shared.of[0][threadIdx.x];
  for (int d = 1; d < kDown; ++d) total.merge(shared.of[d][threadIdx.x]);
  total.add_to(static_cast<T*>(job.per_row)[job.tile.column_begin + first_column + threadIdx.x]);
}

// The first blocks take rows, the others mirrored columns. No point is in both.
template <class T>
ENGAGE_KERNEL void sums_kernel(const InfoNceTile job) {
  const int64_t column_block = blockIdx.x - job.tile.rows / kBlockWarps;
  if (column_block < 0) return sum_row<T>(job, warp_in_grid());
  sum_columns<T>(job, job.tile.first_mirrored() + column_block * kGroup);
}

template <class T, class Value>
ENGAGE_KERNEL void pairs_kernel(const InfoNcePairs job) {
  if (warp_in_grid() < job.padded / 2) step_pair<T, Value>(WarpTeam{}, job, warp_in_grid());
}

// One block for each row.
template <class T, class Weight>
ENGAGE_KERNEL void weights_kernel(const InfoNceTile job) {
  const Tile& tile = job.tile;
  const int64_t row = blockIdx.x;
  const T* offsets = static_cast<const T*>(job.per_row);
  const T offset = offsets[tile.row_begin + row];
  for (int64_t column = threadIdx.x * kQuad; column < tile.columns; column += kBlockThreads * kQuad) {
    const auto logits = load_logits<T>(job, row, column);
    const auto others = Pack<T, kQuad>::load(offsets + tile.column_begin + column);
    Pack<Weight, kQuad> weights;
    ENGAGE_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      weights.at[i] = Weight(exponential(logits.at[i] - offset) + exponential(logits.at[i] - others.at[i]));
    }
    weights.store(static_cast<Weight*>(job.weights) + row * tile.columns + column);
  }
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

void info_nce_pairs(const InfoNcePairs& job, Queue queue) {
  using namespace cuda;
  const auto kernel = job.type == Real::kFloat64 ? pairs_kernel<double, double> : pairs_kernel<float, __half>;
  if (job.step == PairStep::kCentre && job.value_type == Real::kFloat32)
    throw std::runtime_error("CUDA multiplies in float16");
  launch_warps(kernel, job.padded / 2, job, queue);
}

void info_nce_sums(const InfoNceTile& job, Queue queue) {
  using namespace cuda;
  static_assert(kGroup % kBlockWarps == 0);
  const Tile& tile = job.tile;
  const int64_t blocks = tile.rows / kBlockWarps + (tile.lines() - tile.rows) / kGroup;
  launch(job.type == Real::kFloat32 ? sums_kernel<float> : sums_kernel<double>, blocks, job, queue);
}

void info_nce_weights(const InfoNceTile& job, Queue queue) {
  using namespace cuda;
  if (job.weight_type == Real::kFloat32) throw std::runtime_error("CUDA multiplies in float16");
  const auto kernel =
      job.type == Real::kFloat64 ? weights_kernel<double, double> : weights_kernel<float, __half>;
  launch(kernel, job.tile.rows, job, queue);
}

}  // namespace engage::backend
