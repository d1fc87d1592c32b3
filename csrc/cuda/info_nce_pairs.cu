// The loss's steps for each point, one launch each. Sums run in an order that depends on the GPU alone.
#include "core/faults.h"
#include "cuda/pooling.cuh"
#include "cuda/team.cuh"

namespace engage::cuda {
namespace {

template <class Visit>
ENGAGE_DEVICE void for_each_by_warp(int64_t count, Visit visit) {
  for (int64_t item = warp_in_grid(); item < count; item += grid_threads() / kWarp) visit(item);
}

// The total of all threads' values, for all of them.
ENGAGE_DEVICE LossTotal grid_merge(LossTotal value, LossTotal* partials) {
  value = block_merge(value);
  if (threadIdx.x == 0) partials[blockIdx.x] = value;
  grid_sync();
  LossTotal total = LossTotal::none();
  for (unsigned block = threadIdx.x; block < gridDim.x; block += kBlockThreads) total.merge(partials[block]);
  return block_broadcast(block_merge(total));
}

template <class T>
ENGAGE_DEVICE void find_centre(const InfoNcePrepare& job) {
  const PairArrays<T> arrays{job};
  const int64_t length = job.run_length(), runs = job.runs();
  T* run_sums = static_cast<T*>(job.run_sums);
  for_each_cell(runs, job.width, [&](int64_t run, int64_t c) {
    const int64_t count = lesser(length, job.points.padded() - run * length);
    run_sums[run * job.width + c] = T(strided_sum(arrays.unit(run * length) + c, count, job.unit_width));
  });
  grid_sync();
  for_each_by_warp(job.width, [&](int64_t c) {
    T sum = 0;
    for (int64_t run = lane(); run < runs; run += kWarp) sum += run_sums[run * job.width + c];
    sum = warp_reduce(sum, Add{});
    if (lane() == 0) (&arrays.summary(kCentre))[c] = sum / T(2 * job.points.pairs);
  });
}

// centre_point for the Triton kernels, which also take the cosines from these values:
//
//   cos(a, b) = value(a) . value(b) + bias(a) + bias(b),   bias = (|unit|^2 - |value|^2) / 2
//
// The bias is that of the value as it is multiplied, so the closer two rows are, the less rounding shows.
ENGAGE_DEVICE void centre_in_halves(const InfoNcePrepare& job, int64_t point, bool precise) {
  const PairArrays<float> arrays{job};
  const bool is_real = job.points.is_real(point);
  const int64_t width = is_real ? job.width : 0, depth = job.sum_width - kWeightColumns;
  const float *unit = arrays.unit(point), *centre = &arrays.summary(kCentre);
  __half* high = static_cast<__half*>(job.values) + point * job.value_width;
  __half* low = high + job.value_width - depth;
  double squared = 0;
  for (int64_t c = lane(); c < depth; c += kWarp) {
    const float exact = c < width ? (unit[c] - centre[c]) * float(kLift) : 0.f;
    const __half rounded = __half(exact);
    high[c] = rounded;
    if (precise) low[c] = __half(exact - float(rounded));
    const double multiplied = precise ? exact : float(rounded);
    squared += multiplied * multiplied;
  }
  if (lane() < kWeightColumns) high[depth + lane()] = __half(float(lane() == kWeightColumns - 1));
  if (is_real) squared = warp_reduce(squared, Add{}) / (kLift * kLift);
  if (lane() != 0) return;
  const double bias = ((arrays.at(kInverseLength, point) != 0) - squared) / 2;
  arrays.at(kBias, point) = is_real ? float(bias * arrays.summary(kInverseTemperature) * M_LOG2E) : kExcluded;
}

template <class T, class Stored>
ENGAGE_KERNEL void prepare_kernel(const InfoNcePrepare job) {
  const PairArrays<T> arrays{job};
  const double temperature = job.chosen_temperature<T>();
  ENGAGE_REQUIRE(is_temperature(temperature), ENGAGE_BAD_TEMPERATURE);
  const bool precise = temperature < job.precise_below;
  const T inverse = T(1 / temperature);
  if (thread_in_grid() == 0)
    arrays.summary(kInverseTemperature) = inverse, arrays.summary(kPrecise) = precise;
  for_each_by_warp(job.points.half,
                   [&](int64_t pair) { normalize_pair<T, Stored>(WarpTeam{}, job, pair, inverse); });
  for_each_in_grid(job.slot_count * job.points.padded(),
                   [&](int64_t slot) { job.slots[slot] = precise ? kExcluded : 0; });
  if (!job.values) return;
  grid_sync();
  find_centre<T>(job);
  grid_sync();
  for_each_by_warp(job.points.padded(), [&](int64_t point) {
    if constexpr (std::is_same_v<T, float>) {
      centre_in_halves(job, point, precise);
    } else {
      centre_point<T>(WarpTeam{}, job, point);
    }
  });
}

ENGAGE_DEVICE float log_sum_of_slots(const InfoNceState& job, int64_t point) {
  const float* slots = job.slots + point;
  const int64_t stride = job.points.padded();
  if (PairArrays<float>{job}.summary(kPrecise) == 0) {
    return greater(float(log(strided_sum(slots, job.slot_count, stride))), kExcluded);
  }
  float peak = kExcluded, sum = 0;
  for (int slot = 0; slot < job.slot_count; ++slot) peak = greater(peak, slots[slot * stride]);
  for (int slot = 0; slot < job.slot_count; ++slot) sum += exp2f(slots[slot * stride] - peak);
  return (peak + log2f(sum)) * float(M_LN2);
}

template <class T>
ENGAGE_KERNEL void margins_kernel(const InfoNceMargins job) {
  const PairArrays<T> arrays{job};
  LossTotal total = LossTotal::none();
  for_each_in_grid(job.points.padded(), [&](int64_t point) {
    if (job.slot_count > 0) arrays.at(kLogSum, point) = log_sum_of_slots(job, point);
    total.merge(loss_of_point<T>(job, point));
  });
  for_each_in_grid(job.points.padded() * job.sum_width, [&](int64_t cell) { arrays.sums(0)[cell] = 0; });
  total = grid_merge(total, job.partials);
  if (thread_in_grid() == 0) publish_loss<T>(job, total);
  for_each_in_grid(job.points.padded(), [&](int64_t point) {
    const T offset = offset_of_point(job, point, arrays.log_scale(T(total.largest_margin)));
    arrays.at(kOffset, point) = offset;
    arrays.at(kFactor, point) = std::exp(-offset);
  });
}

template <class T, class Stored>
ENGAGE_KERNEL void gradient_kernel(const InfoNceGradient job) {
  LossTotal total = LossTotal::none();
  for_each_by_warp(2 * job.points.pairs, [&](int64_t item) {
    const double part = gradient_of_point<T, Stored>(WarpTeam{}, job, int(item % 2), item / 2);
    if (lane() == 0) total.sum += part;
  });
  if (!job.temperature_gradient) return;
  total = grid_merge(total, job.partials);
  if (thread_in_grid() == 0) *static_cast<T*>(job.temperature_gradient) = T(total.sum);
}

template <class Job>
void launch_together(void (*kernel)(Job), int64_t threads, const Job& job, backend::Queue queue) {
  const int64_t blocks = lesser<int64_t>(ceil_div(threads, kBlockThreads), resident_blocks(queue));
  launch(kernel, blocks, job, queue, Launch::kCooperative);
}

// The one of four kernels for rows that are stored as `type`.
template <class Kernel>
Kernel for_stored(Real type, Kernel half, Kernel bfloat, Kernel single, Kernel wide) {
  return type == Real::kFloat16    ? half
         : type == Real::kBFloat16 ? bfloat
         : type == Real::kFloat32  ? single
                                   : wide;
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

void info_nce_prepare(const InfoNcePrepare& job, Queue queue) {
  using namespace cuda;
  if ((job.type == Real::kFloat32) != (job.slot_count > 0)) throw std::runtime_error("float32 needs slots");
  const auto kernel =
      for_stored(job.views[0].type, prepare_kernel<float, __half>, prepare_kernel<float, __nv_bfloat16>,
                 prepare_kernel<float, float>, prepare_kernel<double, double>);
  launch_together(kernel, job.points.padded() * kWarp, job, queue);
}

void info_nce_margins(const InfoNceMargins& job, Queue queue) {
  using namespace cuda;
  const auto kernel = job.type == Real::kFloat32 ? margins_kernel<float> : margins_kernel<double>;
  launch_together(kernel, job.points.padded() * (1 + job.sum_width / 16), job, queue);
}

void info_nce_gradient(const InfoNceGradient& job, Queue queue) {
  using namespace cuda;
  const auto kernel =
      for_stored(job.stored_type, gradient_kernel<float, __half>, gradient_kernel<float, __nv_bfloat16>,
                 gradient_kernel<float, float>, gradient_kernel<double, double>);
  launch_together(kernel, 2 * job.points.pairs * kWarp, job, queue);
}

}  // namespace engage::backend
