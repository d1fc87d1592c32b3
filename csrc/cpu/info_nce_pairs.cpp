// The loss's steps for each point. Sums run in a fixed order, whatever the number of threads.
#include <algorithm>
#include <numeric>
#include <vector>

#include "core/backend.h"
#include "core/faults.h"
#include "cpu/parallel.h"
#include "cpu/team.h"

namespace engage::cpu {
namespace {

template <class Visit>
void for_each(int64_t count, int64_t cost, Visit visit) {
  parallel(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) visit(item);
  });
}

template <class T>
void sum_rows(const T* rows, int64_t count, int64_t stride, int64_t width, T* total) {
  std::fill_n(total, width, 0);
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t c = 0; c < width; ++c) total[c] += rows[row * stride + c];
  }
}

template <class T>
void prepare(const InfoNcePrepare& job) {
  const PairArrays<T> arrays{job};
  const double temperature = job.chosen_temperature<T>();
  STD_TORCH_CHECK(is_temperature(temperature), ENGAGE_BAD_TEMPERATURE, ", got ", temperature);
  const T inverse = arrays.summary(kInverseTemperature) = T(1 / temperature);
  for_each(job.points.half, 2 * job.width + 100,
           [&](int64_t pair) { normalize_pair<T, T>(OneThread{}, job, pair, inverse); });
  if (!job.values) return;

  const int64_t padded = job.points.padded(), length = job.run_length();
  T *run_sums = static_cast<T*>(job.run_sums), *centre = &arrays.summary(kCentre);
  for_each(job.runs(), length * job.width / 4, [&](int64_t run) {
    sum_rows(arrays.unit(run * length), lesser(length, padded - run * length), job.unit_width, job.width,
             run_sums + run * job.width);
  });
  sum_rows(run_sums, job.runs(), job.width, job.width, centre);
  for (int64_t c = 0; c < job.width; ++c) centre[c] /= 2 * job.points.pairs;
  for_each(padded, job.width / 2 + 20, [&](int64_t point) { centre_point<T>(OneThread{}, job, point); });
}

template <class T>
void margins(const InfoNceMargins& job) {
  const PairArrays<T> arrays{job};
  LossTotal total = LossTotal::none();
  for (int64_t point = 0; point < job.points.padded(); ++point) total.merge(loss_of_point<T>(job, point));
  publish_loss<T>(job, total);
  if (job.sum_width == 0) return;
  for_each(job.points.padded(), job.width / 2 + 50, [&](int64_t point) {
    arrays.at(kOffset, point) = offset_of_point(job, point, arrays.summary(kLogScale));
    std::fill_n(arrays.sums(point), job.sum_width, 0);
  });
}

template <class T>
void gradient(const InfoNceGradient& job) {
  std::vector<double> parts(job.points.pairs);
  for_each(job.points.pairs, 2 * job.width + 100, [&](int64_t pair) {
    for (int view = 0; view < 2; ++view) parts[pair] += gradient_of_point<T, T>(OneThread{}, job, view, pair);
  });
  if (job.temperature_gradient) {
    *static_cast<T*>(job.temperature_gradient) = T(std::accumulate(parts.begin(), parts.end(), 0.));
  }
}

}  // namespace
}  // namespace engage::cpu

namespace engage::backend {

void info_nce_prepare(const InfoNcePrepare& job, Queue) {
  STD_TORCH_CHECK(job.views[0].type == job.type && job.slot_count == 0, "the CPU takes no 16-bit floats");
  job.type == Real::kFloat32 ? cpu::prepare<float>(job) : cpu::prepare<double>(job);
}

void info_nce_margins(const InfoNceMargins& job, Queue) {
  job.type == Real::kFloat32 ? cpu::margins<float>(job) : cpu::margins<double>(job);
}

void info_nce_gradient(const InfoNceGradient& job, Queue) {
  STD_TORCH_CHECK(job.stored_type == job.type, "the CPU takes no 16-bit floats");
  job.type == Real::kFloat32 ? cpu::gradient<float>(job) : cpu::gradient<double>(job);
}

}  // namespace engage::backend
