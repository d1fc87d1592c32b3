#include "ops/tensors.h"

#include <stdexcept>

namespace engage::ops {

Workspace::Workspace(const Tensor& anchor) : OnDevice(anchor), device_index_(anchor.get_device_index()) {
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(anchor.get(), &device_type_));
}

Tensor Workspace::empty(const Shape& shape, ScalarType type) const {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim) {
    strides[dim - 2] = strides[dim - 1] * greater<int64_t>(shape[dim - 1], 1);
  }
  // The direct call skips a lookup by name, which counts on small graphs.
  const auto dtype = torch::stable::detail::to<int32_t>(torch::stable::detail::from(type));
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(int64_t(shape.size()), shape.data(), strides.data(), dtype, device_type_,
                               device_index_, &handle) != AOTI_TORCH_SUCCESS) {
    // The stable ABI drops the exception's type; Python restores it from these words.
    double bytes = double(aoti_torch_dtype_element_size(dtype));
    for (const int64_t size : shape) bytes *= double(size);
    throw std::runtime_error("out of memory: could not allocate " +
                             std::to_string(std::llround(bytes / 0x1p20)) + " MiB");
  }
  Tensor tensor(handle);
  backend::prepare_memory(tensor.mutable_data_ptr(), tensor.numel() * tensor.element_size());
  return tensor;
}

const void* Workspace::dense(const Tensor& tensor, ScalarType type) {
  if (tensor.is_contiguous() && tensor.scalar_type() == type) return tensor.const_data_ptr();
  held_.push_back(empty(tensor.sizes().vec(), type));
  torch::stable::copy_(held_.back(), tensor);
  return held_.back().const_data_ptr();
}

Rows Workspace::rows(const Tensor& matrix) {
  const int64_t width = matrix.size(1);
  const bool usable = matrix.stride(1) == 1;
  return {usable ? matrix.const_data_ptr() : dense(matrix), as_real(matrix.scalar_type()), matrix.size(0),
          width, usable ? matrix.stride(0) : width};
}

Indices as_indices(const Tensor& tensor) {
  const bool is_matrix = tensor.dim() == 2;
  return {tensor.const_data_ptr(), tensor.scalar_type() == ScalarType::Long, is_matrix ? tensor.size(0) : 1,
          tensor.size(is_matrix),  is_matrix ? tensor.stride(0) : 0,         tensor.stride(is_matrix)};
}

Real as_real(ScalarType type) {
  switch (type) {
    case ScalarType::Half: return Real::kFloat16;
    case ScalarType::BFloat16: return Real::kBFloat16;
    case ScalarType::Float: return Real::kFloat32;
    default: return Real::kFloat64;
  }
}

Tile as_tile(const Tensor& values, int64_t row_begin, int64_t column_begin, int64_t padded) {
  STD_TORCH_CHECK(values.dim() == 2 && values.is_contiguous(), "a tile must be a contiguous matrix");
  const Tile tile{row_begin, values.size(0), column_begin, values.size(1)};
  STD_TORCH_CHECK((row_begin | tile.rows | column_begin | tile.columns) % kGroup == 0 && 0 <= row_begin &&
                      0 <= column_begin && row_begin + tile.rows <= padded &&
                      column_begin + tile.columns <= padded,
                  "a tile must be aligned and lie in the matrix");
  return tile;
}

}  // namespace engage::ops
