// Neighbour search among few rows: rough distances to all of them, and exact ones to the nearest.
#include <algorithm>
#include <atomic>
#include <vector>

#include "core/backend.h"
#include "cpu/checks.h"
#include "cpu/parallel.h"
#include "cpu/team.h"

namespace engage::cpu {
namespace {

// Enough sums at once that none waits for its last addition.
template <class T>
constexpr int kRowsAtOnce = std::max(8 * kLanes<T> / kGroup, 1);

// Squared distances in the rows' own precision, from `first_row` on. `columns` is the base transposed, so
// that no sum runs across a vector.
template <class T>
void rough_distances(const Rows& z, int64_t first_row, const T* columns, int64_t padded, T* distances) {
  constexpr int kVectors = kGroup / kLanes<T>, kRows = kRowsAtOnce<T>;
  const T* own[kRows];
  for (int r = 0; r < kRows; ++r) own[r] = z.row<T>(lesser(first_row + r, z.count - 1));
  for (int64_t first = 0; first < padded; first += kGroup) {
    Vector<T> sums[kRows][kVectors] = {};
    for (int64_t c = 0; c < z.width; ++c) {
      ENGAGE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int r = i / kVectors, v = i % kVectors;
        const Vector<T> gap = load(columns + first * z.width + c * kGroup + v * kLanes<T>) - own[r][c];
        sums[r][v] = multiply_add(gap, gap, sums[r][v]);
      }
    }
    ENGAGE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      store(distances + r * padded + first + v * kLanes<T>, sums[r][v]);
    }
  }
}

// At least k + 1 of the distances, perhaps the row's own among them, are no larger than this.
template <class T>
T upper_limit(const T* distances, int64_t rows, int64_t k) {
  const int64_t parts = lesser(rows, 2 * k + 2);
  T least[kGroup];
  if (parts > kGroup || parts <= k) return kInfinity;
  for (int64_t part = 0; part < parts; ++part) {
    least[part] = kInfinity;
    for (int64_t row = part; row < rows; row += parts) least[part] = lesser(distances[row], least[part]);
  }
  T limit = kInfinity;
  for (int64_t part = 0; part < parts; ++part) {
    int within = 0;
    for (int64_t other = 0; other < parts; ++other) within += least[other] <= least[part];
    limit = lesser(limit, within > k ? least[part] : kInfinity);
  }
  return limit;
}

template <class T>
void search_all_pairs(const Search& job) {
  const Rows &z = job.z, &base = job.base;
  const int64_t padded = round_up(base.count, kGroup);
  std::vector<T> columns(padded * z.width);
  for (int64_t row = 0; row < base.count; ++row) {
    T* target = columns.data() + row / kGroup * kGroup * z.width + row % kGroup;
    for (int64_t c = 0; c < z.width; ++c) target[c * kGroup] = base.row<T>(row)[c];
  }
  std::atomic<bool> finite = true;
  parallel(z.count, padded * z.width / 8 + 500, [&](int64_t begin, int64_t end) {
    std::vector<T> several(kRowsAtOnce<T> * padded);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t place = (row - begin) % kRowsAtOnce<T>;
      if (place == 0) rough_distances(z, row, columns.data(), padded, several.data());
      const T* rough = several.data() + place * padded;
      // Wide enough for the rounding and the underflow of two rough sums.
      const T limit =
          upper_limit(rough, base.count, job.k) * T(1 + (z.width + 4) * 0x1p-22) + T(kTinyDistance * z.width);
      const auto may_win = [&](int64_t other) {
        return !(rough[other] > limit && rough[other] < kHugeDistance);
      };
      if (!search_directly<T>(OneThread{}, job, row, may_win)) finite = false;
    }
  });
  if (!finite) reject_points(job);
}

}  // namespace
}  // namespace engage::cpu

void engage::backend::knn_direct(const Search& job, Queue) {
  job.z.type == Real::kFloat32 ? cpu::search_all_pairs<float>(job) : cpu::search_all_pairs<double>(job);
}
