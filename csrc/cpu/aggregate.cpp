// A row's sums stay in registers. Wide rows are cut into panels, each of which goes through all rows
// before the next, so that its part of x stays in the cache.
#include <atomic>
#include <stdexcept>

#include "core/backend.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace engage::cpu {
namespace {

constexpr int kPanelVectors = 8, kRowsPerTask = 64, kAhead = 16;
// Beyond this, x's rows come from memory, and are worth asking for early.
constexpr int64_t kCachedBytes = 4 << 20;

// `Unit` is a vector of T, or T itself for rows narrower than a vector. The last unit of a panel ends
// with it, and may repeat columns of the one before.
template <class T, class Unit, int Count, bool Attends>
bool sum_rows(const Aggregate& given, int64_t plane, int64_t first_row, int64_t end_row, int64_t first_column,
              int64_t end_column) {
  const Aggregate job = given;  // or every store would have it read again
  constexpr int kStep = sizeof(Unit) / sizeof(T);
  const int64_t width = job.width, last = end_column - first_column - kStep;
  const auto place = [&](int unit) { return unit < Count - 1 ? unit * kStep : last; };
  const auto unit_at = [&](const T* row, int unit) {
    Unit values;
    memcpy(&values, row + place(unit), sizeof values);
    return values;
  };
  const Weights<T> weights(job, plane);
  const T *x = job.x.of<T>(plane) + first_column, *affine = job.affine.of<T>(plane);
  const bool far = !job.windowed && job.x_rows * int64_t(Count * sizeof(Unit)) > kCachedBytes;
  static constexpr T kZeros[Count * kStep] = {};
  // A dropped entry reads zeros instead of its row: a branch on a mask is as hard to predict as a coin.
  const auto row_or_zeros = [&](int64_t row, T weight) {
    const uintptr_t kept = -uintptr_t(weight != 0);
    return reinterpret_cast<const T*>((uintptr_t(x + row * width) & kept) | (uintptr_t(kZeros) & ~kept));
  };
  for (int64_t index = first_row; index < end_row; ++index) {
    const SparseRow row(job, index);
    if (!row.valid) return false;
    Unit sums[Count] = {};
    T total = 0;
    const auto add = [&](int64_t column, T weight) {
      if (Attends && weight == 0) return;
      const T* source = row_or_zeros(row.x_row(column), weight);
      weight *= Attends ? weights.factor(row, column) : weights.scale_of(column);
      total += weight;
      ENGAGE_UNROLL
      for (int unit = 0; unit < Count; ++unit) sums[unit] += weight * unit_at(source, unit);
    };
    if (const T loop = weights.loop(row); loop != 0) add(row.id, loop);
    for (int64_t entry = row.begin; entry < row.end; ++entry) {
      if (!has_row(job, row, job.columns[entry])) return false;
      if (far && entry + kAhead < job.entries) {
        const T* coming = row_or_zeros(job.columns[entry + kAhead], weights.value(entry + kAhead));
        for (size_t at = 0; at < Count * kStep; at += 64 / sizeof(T)) __builtin_prefetch(coming + at);
      }
      add(job.columns[entry], weights.value(entry));
    }
    const T scale = row.is_real() ? weights.scale_of(row.id) : 0;
    T* out = static_cast<T*>(job.out) + (plane * job.rows + index) * width + first_column;
    ENGAGE_UNROLL
    for (int unit = 0; unit < Count; ++unit) {
      Unit sum = sums[unit];
      if (affine) {
        sum =
            sum * unit_at(affine + first_column, unit) + total * unit_at(affine + width + first_column, unit);
      }
      sum *= scale;
      memcpy(out + place(unit), &sum, sizeof sum);
    }
  }
  return true;
}

template <class T, class Unit, int Count = kPanelVectors>
auto sum_rows_for(int64_t units, bool attends) {
  if constexpr (Count > 1) {
    if (units < Count) return sum_rows_for<T, Unit, Count - 1>(units, attends);
  }
  return attends ? sum_rows<T, Unit, Count, true> : sum_rows<T, Unit, Count, false>;
}

// Calls task(plane, panel, first row, end row), which returns whether the pattern was valid.
template <class Task>
void for_each_task(const Aggregate& job, int64_t panels, const Task& task) {
  const int64_t strips = ceil_div(job.rows, kRowsPerTask), tasks = job.planes * panels * strips;
  const int64_t cost = kRowsPerTask * (1 + job.entries / greater<int64_t>(job.pattern_rows, 1)) * 16;
  // Degrees are uneven, so threads take small runs of tasks as they come free.
  const int64_t run = ceil_div(tasks, 256);
  std::atomic<int64_t> next = 0;
  std::atomic<bool> valid = true;
  parallel(tasks, cost, [&](int64_t, int64_t) {
    for (int64_t first; (first = next.fetch_add(run, std::memory_order_relaxed)) < tasks;) {
      for (int64_t index = first; index < lesser(tasks, first + run); ++index) {
        const int64_t row = index % strips * kRowsPerTask, sheet = index / strips;
        if (!task(sheet / panels, sheet % panels, row, lesser(job.rows, row + kRowsPerTask))) valid = false;
      }
    }
  });
  if (!valid) throw std::runtime_error(ENGAGE_BAD_ADJACENCY);
}

template <class T, class Unit>
void aggregate_in(const Aggregate& job) {
  constexpr int kStep = sizeof(Unit) / sizeof(T);
  // Even panels, so that the last has at least one whole unit.
  const int64_t units = ceil_div(job.width, kStep), panels = ceil_div(units, kPanelVectors);
  for_each_task(job, panels, [&](int64_t plane, int64_t panel, int64_t first_row, int64_t end_row) {
    const int64_t first = panel * units / panels, end = (panel + 1) * units / panels;
    return sum_rows_for<T, Unit>(end - first, job.attention.terms.data)(
        job, plane, first_row, end_row, first * kStep, lesser(job.width, end * kStep));
  });
}

template <class T>
void aggregate(const Aggregate& job) {
  job.width < kLanes<T> ? aggregate_in<T, T>(job) : aggregate_in<T, Vector<T>>(job);
}

template <class T>
void attention_sums(const Aggregate& job) {
  for_each_task(job, 1, [&](int64_t plane, int64_t, int64_t first_row, int64_t end_row) {
    const Weights<T> weights(job, plane);
    bool valid = true;
    for (int64_t row = first_row; row < end_row && valid; ++row) {
      static_cast<T*>(job.out)[plane * job.rows + row] =
          sum_logits(job, weights, SparseRow(job, row), 0, 1, valid).value();
    }
    return valid;
  });
}

}  // namespace
}  // namespace engage::cpu

namespace engage::backend {

void aggregate(const Aggregate& job, Queue) {
  job.is_double ? cpu::aggregate<double>(job) : cpu::aggregate<float>(job);
}

void attention_sums(const Aggregate& job, Queue) {
  job.is_double ? cpu::attention_sums<double>(job) : cpu::attention_sums<float>(job);
}

}  // namespace engage::backend
