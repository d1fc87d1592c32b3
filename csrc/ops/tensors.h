// Allocation, and tensors as the kernels see them.
#pragma once

#include "ops/torch_api.h"

namespace engage::ops {

// Allocates on one device, and keeps scratch and converted inputs alive until the op returns.
// On CUDA that is enough: the allocator reuses memory in stream order.
class Workspace : public OnDevice {
 public:
  explicit Workspace(const Tensor& anchor);

  Tensor empty(const Shape& shape, ScalarType type) const;

  template <class T>
  T* scratch(int64_t count) {
    held_.push_back(empty({count * int64_t(sizeof(T))}, ScalarType::Byte));
    return static_cast<T*>(held_.back().mutable_data_ptr());
  }

  // The tensor's elements in order and in that dtype; a copy only where they are not so already.
  const void* dense(const Tensor& tensor, ScalarType type);
  const void* dense(const Tensor& tensor) { return dense(tensor, tensor.scalar_type()); }

  Rows rows(const Tensor& matrix);

 private:
  int32_t device_type_, device_index_;
  std::vector<Tensor> held_;
};

// A vector is seen as one row.
Indices as_indices(const Tensor& tensor);

Real as_real(ScalarType type);

// `values` is the tile's contiguous matrix, and `padded` the size of the whole one.
Tile as_tile(const Tensor& values, int64_t row_begin, int64_t column_begin, int64_t padded);

template <class T>
T* writable(const Tensor& tensor) {
  return static_cast<T*>(tensor.mutable_data_ptr());
}

}  // namespace engage::ops
