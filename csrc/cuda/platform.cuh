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

// Two such blocks fit on one multiprocessor of every GPU from sm_75 on.
#define ENGAGE_KERNEL __global__ __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)

namespace engage::cuda {

constexpr int kBlockThreads = 512, kBlocksPerMultiprocessor = 2;

// One object of each type per block.
template <class T>
__device__ __forceinline__ T& block_shared() {
  __shared__ T value;
  return value;
}

__device__ __forceinline__ void grid_sync() { cooperative_groups::this_grid().sync(); }

__device__ __forceinline__ float fast_exp(float x) { return __expf(x); }

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(std::string("CUDA error in engage_ops: ") + cudaGetErrorString(status));
}

// How many blocks can run at once.
inline int resident_blocks(backend::Queue queue) {
  int multiprocessors;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, queue.device));
  return lesser(multiprocessors * kBlocksPerMultiprocessor, kMaxBlocks);
}

// A kernel that calls grid_sync() is cooperative, and takes at most resident_blocks().
enum class Launch { kPlain, kCooperative };

template <class Job>
void launch(void (*kernel)(Job), int64_t blocks, Job job, backend::Queue queue,
            Launch kind = Launch::kPlain) {
  // This library has its own copy of the CUDA runtime, which torch's device guard may not reach.
  check(cudaSetDevice(queue.device));
  const void* function = reinterpret_cast<const void*>(kernel);
  const dim3 grid(unsigned(greater<int64_t>(blocks, 1))), block(kBlockThreads);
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
