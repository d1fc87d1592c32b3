// LibTorch's stable ABI, and the one place that knows which back end this library serves.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include "core/backend.h"

// The tests build the CUDA kernels for host threads under another namespace.
#ifndef ENGAGE_NAMESPACE
#define ENGAGE_NAMESPACE engage
#endif

#define ENGAGE_REGISTER_AS(name, key, library) STABLE_TORCH_LIBRARY_IMPL(name, key, library)
#ifdef USE_CUDA
#define ENGAGE_REGISTER(library) ENGAGE_REGISTER_AS(ENGAGE_NAMESPACE, CUDA, library)
#else
#define ENGAGE_REGISTER(library) ENGAGE_REGISTER_AS(ENGAGE_NAMESPACE, CPU, library)
#endif

namespace engage::ops {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Shape = std::vector<int64_t>;

// Makes a tensor's device current, and names its current stream.
class OnDevice {
 public:
#ifdef USE_CUDA
  explicit OnDevice(const Tensor& tensor) : guard_(tensor.get_device_index()) {
    queue.device = tensor.get_device_index();
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(queue.device, &queue.stream));
  }
#else
  explicit OnDevice(const Tensor&) {}
#endif

  backend::Queue queue{};

#ifdef USE_CUDA
 private:
  torch::stable::accelerator::DeviceGuard guard_;
#endif
};

}  // namespace engage::ops
