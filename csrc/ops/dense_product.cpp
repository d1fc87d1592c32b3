#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

DenseProduct::Operand as_operand(const Argument& matrix, int64_t rows) {
  matrix.shape("[rows, columns]", {rows, kAny}).dtype("float32", {ScalarType::Float});
  return {static_cast<const float*>(matrix.tensor.const_data_ptr()), matrix.tensor.stride(0),
          matrix.tensor.stride(1)};
}

Tensor dense_product(Tensor a, Tensor b, OptionalTensor bias, bool relu) {
  Workspace workspace(a);
  DenseProduct job{};
  job.a = as_operand({"a", a}, kAny);
  job.b = as_operand({"b", b}, a.size(1));
  job.rows = a.size(0), job.depth = a.size(1), job.columns = b.size(1), job.relu = relu;
  if (bias) {
    Argument{"bias", *bias}.shape("[columns]", {job.columns}).dtype("float32", {ScalarType::Float});
    job.bias = static_cast<const float*>(workspace.dense(*bias));
  }
  const Tensor out = workspace.empty({job.rows, job.columns}, ScalarType::Float);
  job.out = writable<float>(out);
  backend::dense_product(job);
  return out;
}

}  // namespace

ENGAGE_REGISTER(library) { library.impl("_dense_product", TORCH_BOX(&dense_product)); }

}  // namespace engage::ops
