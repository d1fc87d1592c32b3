// Cosines as a product of 16-bit integers, for knn and info_nce on x86.
#pragma once

#include <cstdint>

namespace engage {

// What stands for 1 in an operand.
constexpr float kFixedOne = 32767;

// out = a b^T for contiguous matrices of unit rows, which come in whole groups.
struct FixedProduct {
  const int16_t *a, *b;
  int64_t a_rows, b_rows, width;
  float* out;
};

}  // namespace engage
