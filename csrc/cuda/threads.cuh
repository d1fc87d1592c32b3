// How threads share out work, and combine their results in a fixed order.
#pragma once

#include "cuda/platform.cuh"

#define ENGAGE_DEVICE __device__ __forceinline__

namespace engage::cuda {

constexpr int kWarp = 32, kBlockWarps = kBlockThreads / kWarp;
constexpr unsigned kWholeWarp = 0xFFFFFFFFu;

ENGAGE_DEVICE int lane() { return threadIdx.x % kWarp; }
ENGAGE_DEVICE int warp_in_block() { return threadIdx.x / kWarp; }
ENGAGE_DEVICE int64_t warp_in_grid() { return int64_t(blockIdx.x) * kBlockWarps + warp_in_block(); }
ENGAGE_DEVICE int64_t thread_in_grid() { return int64_t(blockIdx.x) * kBlockThreads + threadIdx.x; }
ENGAGE_DEVICE int64_t grid_threads() { return int64_t(gridDim.x) * kBlockThreads; }

template <class Visit>
ENGAGE_DEVICE void for_each_in_grid(int64_t count, Visit visit) {
  for (int64_t item = thread_in_grid(); item < count; item += grid_threads()) visit(item);
}

// Gives each warp one contiguous run of the items, which it takes `step` at a time. The runs depend
// on the count and the GPU alone: a grid that is larger for another stage's sake leaves its extra
// blocks idle, so sums round the same in every op.
struct WarpRun {
  int64_t begin, end;
  int blocks;  // that have work

  ENGAGE_INLINE static int64_t blocks_for(int64_t count, int step) {
    return ceil_div(count, int64_t(step) * kBlockWarps);
  }

  ENGAGE_DEVICE WarpRun(int64_t count, int step) {
    blocks = int(lesser<int64_t>(gridDim.x, blocks_for(count, step)));
    const int64_t length = ceil_div(count, int64_t(greater(blocks, 1)) * kBlockWarps * step) * step;
    begin = lesser(count, warp_in_grid() * length);
    end = lesser(count, begin + length);
  }
};

// Combines the values of each `width` neighbouring lanes. All of them get the same result if
// `combine` is commutative. The whole warp must call it.
template <class T, class Combine>
ENGAGE_DEVICE T warp_reduce(T value, Combine combine, int width = kWarp) {
  struct Words {
    uint32_t word[sizeof(T) / 4];
  };
  for (int distance = width / 2; distance > 0; distance /= 2) {
    Words words = same_bits<Words>(value);
    ENGAGE_UNROLL
    for (uint32_t& word : words.word) word = __shfl_xor_sync(kWholeWarp, word, distance);
    value = combine(value, same_bits<T>(words));
  }
  return value;
}

struct Merge {
  template <class T>
  ENGAGE_INLINE T operator()(T a, const T& b) const {
    a.merge(b);
    return a;
  }
};

struct Add {
  template <class T>
  ENGAGE_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

// Merges the values of a whole block. Only thread 0 gets the result.
template <class T>
ENGAGE_DEVICE T block_merge(T value) {
  struct PerWarp {
    T of[kBlockWarps];
  };
  PerWarp& shared = block_shared<PerWarp>();
  value = warp_reduce(value, Merge{});
  if (lane() == 0) shared.of[warp_in_block()] = value;
  __syncthreads();
  if (warp_in_block() == 0) value = warp_reduce(shared.of[lane() % kBlockWarps], Merge{}, kBlockWarps);
  __syncthreads();
  return value;
}

// Thread 0's value, for the whole block.
template <class T>
ENGAGE_DEVICE T block_broadcast(T value) {
  T& shared = block_shared<T>();
  if (threadIdx.x == 0) shared = value;
  __syncthreads();
  value = shared;
  __syncthreads();
  return value;
}

}  // namespace engage::cuda
