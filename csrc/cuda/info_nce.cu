// The loss's tiles in float64, which Triton's kernels do not serve. The products take nearly all of the time.
#include "cuda/team.cuh"

namespace engage::cuda {
namespace {

ENGAGE_DEVICE double logit_at(const InfoNceTile& job, int64_t row, int64_t column) {
  const Tile& tile = job.tile;
  if (!job.points.are_negatives(tile.row_begin + row, tile.column_begin + column)) return kExcluded;
  return static_cast<const double*>(job.cosines)[row * tile.columns + column] *
         job.inverse_temperature<double>();
}

// One warp for each row, then for each mirrored column. No point is in both.
ENGAGE_KERNEL void sums_kernel(const InfoNceTile job) {
  const Tile& tile = job.tile;
  const int64_t line = warp_in_grid(), column = line - tile.rows + tile.first_mirrored();
  if (line >= tile.lines()) return;
  const bool is_row = line < tile.rows;
  const int64_t count = is_row ? tile.columns : tile.rows;
  const auto logit = [&](int64_t other) {
    return is_row ? logit_at(job, line, other) : logit_at(job, other, column);
  };
  LogSum<double> total{kExcluded, 0};
  for (int64_t other = lane(); other < count; other += kWarp) total.peak = greater(total.peak, logit(other));
  for (int64_t other = lane(); other < count; other += kWarp) total.sum += exp(logit(other) - total.peak);
  total = warp_reduce(total, Merge{});
  const int64_t point = is_row ? tile.row_begin + line : tile.column_begin + column;
  if (lane() == 0) total.add_to(static_cast<double*>(job.per_row)[point]);
}

// One warp for each row.
ENGAGE_KERNEL void weights_kernel(const InfoNceTile job) {
  const Tile& tile = job.tile;
  const int64_t row = warp_in_grid();
  const double* offsets = static_cast<const double*>(job.per_row);
  for (int64_t column = lane(); row < tile.rows && column < tile.columns; column += kWarp) {
    const double logit = logit_at(job, row, column);
    static_cast<double*>(job.cosines)[row * tile.columns + column] =
        exp(logit - offsets[tile.row_begin + row]) + exp(logit - offsets[tile.column_begin + column]);
  }
}

void launch_tile(void (*kernel)(InfoNceTile), int64_t warps, const InfoNceTile& job, backend::Queue queue) {
  if (job.type != Real::kFloat64) throw std::runtime_error("on CUDA, only float64 goes through tiles");
  launch_warps(kernel, warps, job, queue);
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

void info_nce_sums(const InfoNceTile& job, Queue queue) {
  cuda::launch_tile(cuda::sums_kernel, job.tile.lines(), job, queue);
}

void info_nce_weights(const InfoNceTile& job, Queue queue) {
  cuda::launch_tile(cuda::weights_kernel, job.tile.rows, job, queue);
}

}  // namespace engage::backend
