// out = a @ b + bias in float32, perhaps through a ReLU. For the CPU; cpu/dense_product.cpp says why.
#pragma once

#include "core/portable.h"

namespace engage {

struct DenseProduct {
  struct Operand {
    const float* data;
    int64_t row_stride, column_stride;
  };

  Operand a, b;
  int64_t rows, depth, columns;
  const float* bias;  // or null
  bool relu;
  float* out;
};

}  // namespace engage
