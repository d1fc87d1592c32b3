// CUDA's team for the per-row steps in core/: one warp.
#pragma once

#include "cuda/threads.cuh"

namespace engage::cuda {

struct WarpTeam {
  static constexpr int kSize = kWarp;

  ENGAGE_DEVICE static int lane() { return cuda::lane(); }
  ENGAGE_DEVICE static void sync() { __syncwarp(); }

  template <class Value, class Combine>
  ENGAGE_DEVICE static Value reduce(Value value, Combine combine) {
    return warp_reduce(value, combine);
  }

  template <class T>
  ENGAGE_DEVICE static double dot(const T* a, const T* b, int64_t width) {
    double sum = 0;
    for (int64_t c = lane(); c < width; c += kWarp) sum += double(a[c]) * b[c];
    return warp_reduce(sum, Add{});
  }

  // The order of the sum does not depend on alignment, so identical rows always tie.
  template <class T>
  ENGAGE_DEVICE static double squared_distance(const T* a, const T* b, int64_t width) {
    constexpr int kInFlight = 32 / sizeof(T);
    double sum = 0;
    for (int64_t first = lane(); first < width; first += kInFlight * kWarp) {
      T differences[kInFlight];
      ENGAGE_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const int64_t c = first + i * kWarp;
        differences[i] = c < width ? a[c] - b[c] : 0;
      }
      ENGAGE_UNROLL
      for (const T difference : differences) sum += double(difference) * difference;
    }
    return warp_reduce(sum, Add{});
  }
};

template <class Job>
void launch_warps(void (*kernel)(Job), int64_t warps, const Job& job, backend::Queue queue) {
  launch(kernel, ceil_div(warps, kBlockWarps), job, queue);
}

}  // namespace engage::cuda
