// Shape, dtype and device checks. Each names the argument, what was expected and what came.
#pragma once

#include <string>

#include "ops/torch_api.h"

namespace engage::ops {

// A dimension that may have any size.
constexpr int64_t kAny = -1;

struct Argument {
  const char* name;
  const Tensor& tensor;

  // `layout` is the shape in words, such as "[2, edges]".
  const Argument& shape(const char* layout, std::initializer_list<int64_t> sizes) const;
  const Argument& dtype(const char* expected, std::initializer_list<ScalarType> types) const;
  const Argument& floating() const;
  const Argument& index() const;
  const Argument& seed() const;
  const Argument& beside(const Argument& other) const;  // on the same device
  // Kernels hold node and graph indices in 32 bits.
  const Argument& rows_fit_int32() const;

  [[noreturn]] void reject(const std::string& expected, const std::string& got) const;
};

void check_lambda(const char* name, double lambda);

}  // namespace engage::ops
