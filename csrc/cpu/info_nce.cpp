// The loss: sums over a tile's negatives, and the weights of the gradient.
#include <algorithm>
#include <array>
#include <vector>

#include "core/backend.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace engage::cpu {
namespace {

// e^x for moderate or very negative x: 2^n times a Taylor series of the remainder. Results too
// small to count are exactly 0, because subnormal weights would slow the GEMM that follows.
template <class T>
ENGAGE_INLINE Vector<T> exponential(Vector<T> x) {
  constexpr bool kSingle = std::is_same_v<T, float>;
  using Bits = Vector<std::conditional_t<kSingle, uint32_t, uint64_t>>;
  constexpr int kFractionBits = kSingle ? 23 : 52, kDegree = kSingle ? 6 : 13;
  constexpr T kNegligible = kSingle ? -50 : -500;
  // Adding this rounds to an integer, and leaves the biased exponent of 2^n in the low bits.
  constexpr T kRounder = T(1.5) * (int64_t{1} << kFractionBits) + (kSingle ? 127 : 1023);
  const Vector<T> shifted = x * T(M_LOG2E) + kRounder, n = shifted - kRounder;
  // ln 2 in two parts, of which the first multiplies exactly.
  const Vector<T> remainder = x - n * T(0.693359375) + n * T(2.1219444005469058277e-4);
  constexpr auto kCoefficients = [] {
    std::array<T, kDegree + 1> inverse_factorials{1};
    for (int i = 1; i <= kDegree; ++i) inverse_factorials[i] = inverse_factorials[i - 1] / i;
    return inverse_factorials;
  }();
  Vector<T> series = splat(kCoefficients[kDegree]);
  ENGAGE_UNROLL
  for (int i = kDegree - 1; i >= 0; --i) series = multiply_add(series, remainder, splat(kCoefficients[i]));
  return x < kNegligible ? Vector<T>{} : series * Vector<T>(Bits(shifted) << kFractionBits);
}

// From cosines to logits. Real logits are 0 at any scale this small, and an excluded one must not be.
template <class T>
T logit_scale(const InfoNceTile& job) {
  return greater(job.inverse_temperature<T>(), T(1e-20));
}

// One row's cosines, after those of the pairs that do not count were overwritten.
template <class T>
T* negatives_of_row(const InfoNceTile& job, int64_t row) {
  const Tile& tile = job.tile;
  T* cosines = static_cast<T*>(job.cosines) + row * tile.columns;
  const int64_t point = tile.row_begin + row;
  const auto exclude = [&](int64_t first, int64_t beyond) {
    beyond = lesser(beyond, tile.column_begin + tile.columns);
    for (int64_t other = greater(first, tile.column_begin); other < beyond; ++other) {
      cosines[other - tile.column_begin] = kExcluded;
    }
  };
  const Points& points = job.points;
  for (const int64_t view : {int64_t{0}, points.half}) {
    exclude(view + points.pair_of(point), view + points.pair_of(point) + 1);
    exclude(view + (points.is_real(point) ? points.pairs : 0), view + points.half);
  }
  return cosines;
}

template <class T>
void sum_row(const InfoNceTile& job, int64_t row) {
  const int64_t columns = job.tile.columns;
  const T *cosines = negatives_of_row<T>(job, row), scale = logit_scale<T>(job);
  Vector<T> peaks[2] = {load(cosines), load(cosines)}, sums{};
  for (int64_t c = 0; c < columns; c += 2 * kLanes<T>) {
    for (int v = 0; v < 2; ++v) peaks[v] = greater(peaks[v], load(cosines + c + v * kLanes<T>));
  }
  const T peak = most_of(greater(peaks[0], peaks[1]));
  for (int64_t c = 0; c < columns; c += kLanes<T>) sums += exponential<T>((load(cosines + c) - peak) * scale);
  LogSum<T>{peak * scale, sum_of(sums)}.add_to(static_cast<T*>(job.per_row)[job.tile.row_begin + row]);
}

// Reads the cosines row by row, which keeps the hardware's prefetch going.
template <class T>
void sum_columns(const InfoNceTile& job, int64_t first, int64_t count) {
  const Tile& tile = job.tile;
  std::vector<T> peak_storage(count, kExcluded), sum_storage(count, 0);
  T *peaks = peak_storage.data(), *sums = sum_storage.data();
  const T scale = logit_scale<T>(job);
  const auto for_each_vector = [&](auto visit) {
    for (int64_t row = 0; row < tile.rows; ++row) {
      const T* cosines = static_cast<const T*>(job.cosines) + row * tile.columns + first;
      for (int64_t c = 0; c < count; c += kLanes<T>) visit(c, load(cosines + c));
    }
  };
  for_each_vector([=](int64_t c, Vector<T> cosine) { store(peaks + c, greater(load(peaks + c), cosine)); });
  for_each_vector([=](int64_t c, Vector<T> cosine) {
    store(sums + c, load(sums + c) + exponential<T>((cosine - load(peaks + c)) * scale));
  });
  T* totals = static_cast<T*>(job.per_row) + tile.column_begin + first;
  for (int64_t c = 0; c < count; ++c) LogSum<T>{peaks[c] * scale, sums[c]}.add_to(totals[c]);
}

template <class T>
void sum_tile(const InfoNceTile& job) {
  const Tile& tile = job.tile;
  parallel(tile.rows, 2 * tile.columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) sum_row<T>(job, row);
  });
  const int64_t first = tile.first_mirrored();
  parallel((tile.columns - first) / kGroup, 2 * kGroup * tile.rows, [&](int64_t begin, int64_t end) {
    sum_columns<T>(job, first + begin * kGroup, (end - begin) * kGroup);
  });
}

template <class T>
void weigh_tile(const InfoNceTile& job) {
  const Tile tile = job.tile;
  const T* offsets = static_cast<const T*>(job.per_row);
  parallel(tile.rows, 3 * tile.columns, [&](int64_t begin, int64_t end) {
    const T* other_offsets = offsets + tile.column_begin;
    for (int64_t row = begin; row < end; ++row) {
      T* cosines = negatives_of_row<T>(job, row);
      const T offset = offsets[tile.row_begin + row], scale = logit_scale<T>(job);
      for (int64_t c = 0, columns = tile.columns; c < columns; c += kLanes<T>) {
        const Vector<T> logit = load(cosines + c) * scale;
        store(cosines + c, exponential<T>(logit - offset) + exponential<T>(logit - load(other_offsets + c)));
      }
    }
  });
}

}  // namespace
}  // namespace engage::cpu

namespace engage::backend {

void info_nce_sums(const InfoNceTile& job, Queue) {
  job.type == Real::kFloat32 ? cpu::sum_tile<float>(job) : cpu::sum_tile<double>(job);
}

void info_nce_weights(const InfoNceTile& job, Queue) {
  job.type == Real::kFloat32 ? cpu::weigh_tile<float>(job) : cpu::weigh_tile<double>(job);
}

}  // namespace engage::backend
