// The CPU's team for the per-row steps in core/: one vectorised thread.
#pragma once

#include <utility>

#include "cpu/simd.h"

namespace engage::cpu {

struct OneThread {
  static constexpr int kSize = 1;

  static int lane() { return 0; }
  static void sync() {}

  template <class Value, class Combine>
  static Value reduce(Value value, Combine) {
    return value;
  }

  template <class T>
  static double dot(const T* a, const T* b, int64_t width) {
    return sum_of_products(a, b, width, [](auto x, auto y) { return std::pair{x, y}; });
  }

  template <class T>
  static double squared_distance(const T* a, const T* b, int64_t width) {
    return sum_of_products(a, b, width, [](auto x, auto y) { return std::pair{x - y, x - y}; });
  }

 private:
  // In float64. factors(a[c], b[c]) gives what to multiply.
  template <class T, class Factors>
  static ENGAGE_INLINE double sum_of_products(const T* a, const T* b, int64_t width, Factors factors) {
    Wide sums[2]{};
    int64_t c = 0;
    const auto take = [&](Wide& sum) {
      const auto [x, y] = factors(load(a + c), load(b + c));
      sum.add_product(widen(x), widen(y));
      c += kLanes<T>;
    };
    while (c + 2 * kLanes<T> <= width) take(sums[0]), take(sums[1]);
    if (c + kLanes<T> <= width) take(sums[0]);
    sums[0].add(sums[1]);
    double total = sums[0].total();
    for (; c < width; ++c) {
      const auto [x, y] = factors(a[c], b[c]);
      total += double(x) * y;
    }
    return total;
  }
};

}  // namespace engage::cpu
