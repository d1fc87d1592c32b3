// Stands in for csrc/cuda/platform.cuh, so that the CUDA kernels' own source runs on the host: one
// thread for each CUDA thread, and all blocks of a cooperative launch at once. Nothing but barriers
// and shuffles orders the threads, so ThreadSanitizer sees a missing one.
#pragma once

#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Half.h>

#include <atomic>
#include <barrier>
#include <deque>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/backend.h"

#define __device__
#define __forceinline__ inline
#define ENGAGE_KERNEL
#define ENGAGE_KERNEL_OF(Shape)
#define ENGAGE_REQUIRE(condition, message)            \
  do {                                                \
    if (!(condition)) throw AssertionFailed{message}; \
  } while (false)

#ifndef ENGAGE_BLOCK_THREADS
#define ENGAGE_BLOCK_THREADS 64
#endif

namespace engage::cuda {

// A small GPU, so that small inputs take every loop more than once.
constexpr int kBlockThreads = ENGAGE_BLOCK_THREADS, kResidentBlocks = 3;

template <int, int>
struct LaunchShape {
  static constexpr int kThreads = kBlockThreads;
};

using __half = torch::headeronly::Half;
using __nv_bfloat16 = torch::headeronly::BFloat16;

struct alignas(16) uint4 {
  uint32_t words[4];
};

struct AssertionFailed {
  const char* message;
};

struct HostWarp {
  std::barrier<> barrier{32};
  uint32_t mailbox[2][32];  // used in turn, so that one barrier per exchange is enough
};

struct HostBlock {
  std::barrier<> barrier{kBlockThreads};
  HostWarp warps[kBlockThreads / 32];
  bool votes[kBlockThreads];
};

struct HostGrid {
  std::barrier<> barrier;
  std::atomic<const char*> failure = nullptr;
};

struct Dimension {
  unsigned x;
};

inline thread_local Dimension threadIdx, blockIdx, gridDim;
inline thread_local HostGrid* this_grid;
inline thread_local HostBlock* this_block;
inline thread_local unsigned exchanges;

inline HostWarp& this_warp() { return this_block->warps[threadIdx.x / 32]; }

// As on the device, nobody gets past a barrier that a failed thread never reached.
inline void wait_at(std::barrier<>& barrier) {
  barrier.arrive_and_wait();
  if (const char* message = this_grid->failure.load(std::memory_order_relaxed))
    throw AssertionFailed{message};
}

inline void grid_sync() { wait_at(this_grid->barrier); }
inline void __syncthreads() { wait_at(this_block->barrier); }
inline void __syncwarp() { wait_at(this_warp().barrier); }

inline int __syncthreads_count(bool vote) {
  this_block->votes[threadIdx.x] = vote;
  __syncthreads();
  int count = 0;
  for (const bool other : this_block->votes) count += other;
  __syncthreads();
  return count;
}

inline const uint32_t* exchange(uint32_t value) {
  uint32_t* mailbox = this_warp().mailbox[exchanges++ % 2];
  mailbox[threadIdx.x % 32] = value;
  __syncwarp();
  return mailbox;
}

inline uint32_t __shfl_xor_sync(unsigned, uint32_t value, int distance) {
  return exchange(value)[threadIdx.x % 32 ^ distance];
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  const uint32_t* votes = exchange(vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline uint4 __ldcs(const uint4* source) { return *source; }

template <class T>
T& block_shared() {
  static T of_blocks[kResidentBlocks];
  return of_blocks[blockIdx.x % kResidentBlocks];
}

inline int resident_blocks(backend::Queue) { return kResidentBlocks; }

enum class Launch { kPlain, kCooperative };

template <class Shape = void, class Job>
void launch(void (*kernel)(Job), int64_t wanted, Job job, backend::Queue, Launch kind = Launch::kPlain) {
  const unsigned blocks = unsigned(greater<int64_t>(wanted, 1));
  const unsigned at_once = kind == Launch::kCooperative ? blocks : 1;
  if (at_once > kResidentBlocks) throw std::runtime_error("too many blocks in cooperative launch");
  HostGrid grid{std::barrier<>(at_once * kBlockThreads)};
  std::deque<HostBlock> all_blocks(blocks);
  const auto run_thread = [&](unsigned first_block, unsigned thread) {
    for (unsigned block = first_block; block < blocks; block += at_once) {
      threadIdx = {thread}, blockIdx = {block}, gridDim = {blocks};
      this_grid = &grid, this_block = &all_blocks[block], exchanges = 0;
      try {
        kernel(job);
      } catch (AssertionFailed failed) {
        grid.failure = failed.message;
      }
      this_warp().barrier.arrive_and_drop();
      this_block->barrier.arrive_and_drop();
      // Blocks that run one after another share their shared memory.
      kind == Launch::kCooperative ? grid.barrier.arrive_and_drop() : grid.barrier.arrive_and_wait();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (unsigned thread = 0; thread < at_once * kBlockThreads; ++thread) {
      threads.emplace_back(run_thread, thread / kBlockThreads, thread % kBlockThreads);
    }
  }
  if (grid.failure) throw std::runtime_error(grid.failure.load());
}

inline void copy_to_host(void* host, const void* device, size_t bytes, backend::Queue) {
  memcpy(host, device, bytes);
}

}  // namespace engage::cuda
