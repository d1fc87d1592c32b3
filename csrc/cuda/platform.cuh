// Everything that only nvcc can compile. The tests put a header of the same name first on the
// include path, and so run all the other files of this folder on host threads.
#pragma once

#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cassert>
#include <stdexcept>
#include <string>

#include "core/backend.h"

// Not assert(): the check must survive NDEBUG, and carry our own message.
#define ENGAGE_REQUIRE(condition, message)                                  \
  do {                                                                      \
    if (!(condition)) __assert_fail(message, __FILE__, __LINE__, "engage"); \
  } while (false)

#define ENGAGE_KERNEL_OF(Shape) __global__ __launch_bounds__(Shape::kThreads, Shape::kBlocks)
#define ENGAGE_KERNEL ENGAGE_KERNEL_OF(WideBlocks)

namespace engage::cuda {

// A kernel's threads in a block, and the blocks that must fit one multiprocessor, which caps its
// registers. Up to 1,024 threads in all fit every GPU from sm_75 on.
template <int Threads, int Blocks>
struct LaunchShape {
  static constexpr int kThreads = Threads, kBlocks = Blocks;
};

// The shape that threads.cuh shares out work for.
using WideBlocks = LaunchShape<512, 2>;
constexpr int kBlockThreads = WideBlocks::kThreads;

// One object of each type per block.
template <class T>
__device__ __forceinline__ T& block_shared() {
  __shared__ T value;
  return value;
}

__device__ __forceinline__ void grid_sync() { cooperative_groups::this_grid().sync(); }

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(std::string("CUDA error in engage_ops: ") + cudaGetErrorString(status));
}

// How many wide blocks can run at once.
inline int resident_blocks(backend::Queue queue) {
  int multiprocessors;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, queue.device));
  return lesser(multiprocessors * WideBlocks::kBlocks, kMaxBlocks);
}

// A kernel that calls grid_sync() is cooperative, and takes at most resident_blocks().
enum class Launch { kPlain, kCooperative };

template <class Shape = WideBlocks, class Job>
void launch(void (*kernel)(Job), int64_t blocks, Job job, backend::Queue queue,
            Launch kind = Launch::kPlain) {
  // This library has its own copy of the CUDA runtime, which torch's device guard may not reach.
  check(cudaSetDevice(queue.device));
  const void* function = reinterpret_cast<const void*>(kernel);
  const dim3 grid(unsigned(greater<int64_t>(blocks, 1))), block(Shape::kThreads);
  void* arguments[] = {&job};
  const auto stream = static_cast<cudaStream_t>(queue.stream);
  check(kind == Launch::kCooperative
            ? cudaLaunchCooperativeKernel(function, grid, block, arguments, 0, stream)
            : cudaLaunchKernel(function, grid, block, arguments, 0, stream));
}

// Waits for the stream.
inline void copy_to_host(void* host, const void* device, size_t bytes, backend::Queue queue) {
  const auto stream = static_cast<cudaStream_t>(queue.stream);
  check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
}

}  // namespace engage::cuda
