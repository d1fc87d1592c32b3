#include "ops/checks.h"

#include <algorithm>
#include <stdexcept>

namespace engage::ops {
namespace {

template <class Sizes>
std::string describe_shape(const Sizes& sizes) {
  std::string text;
  for (const int64_t size : sizes) {
    text += (text.empty() ? "" : ", ") + (size == kAny ? "*" : std::to_string(size));
  }
  return "[" + text + "]";
}

std::string describe_dtype(ScalarType type) {
  switch (type) {
    case ScalarType::Bool: return "bool";
    case ScalarType::Byte: return "uint8";
    case ScalarType::Char: return "int8";
    case ScalarType::Short: return "int16";
    case ScalarType::Int: return "int32";
    case ScalarType::Long: return "int64";
    case ScalarType::Half: return "float16";
    case ScalarType::BFloat16: return "bfloat16";
    case ScalarType::Float: return "float32";
    case ScalarType::Double: return "float64";
    default: return torch::headeronly::toString(type);
  }
}

std::string describe_device(const Tensor& tensor) {
  return tensor.is_cuda() ? "cuda:" + std::to_string(tensor.get_device_index()) : "cpu";
}

}  // namespace

void Argument::reject(const std::string& expected, const std::string& got) const {
  throw std::runtime_error(std::string(name) + " must " + expected + ", got " + got);
}

const Argument& Argument::shape(const char* layout, std::initializer_list<int64_t> sizes) const {
  const auto actual = tensor.sizes();
  const auto fits = [](int64_t size, int64_t got) { return size == kAny || size == got; };
  if (!std::equal(sizes.begin(), sizes.end(), actual.begin(), actual.end(), fits)) {
    reject(std::string("have shape ") + layout + " = " + describe_shape(sizes), describe_shape(actual));
  }
  return *this;
}

const Argument& Argument::dtype(const char* expected, std::initializer_list<ScalarType> types) const {
  const ScalarType type = tensor.scalar_type();
  if (std::find(types.begin(), types.end(), type) == types.end()) {
    reject(std::string("have dtype ") + expected, describe_dtype(type));
  }
  return *this;
}

const Argument& Argument::floating() const {
  return dtype("float32, float16, bfloat16 or float64",
               {ScalarType::Float, ScalarType::Half, ScalarType::BFloat16, ScalarType::Double});
}

const Argument& Argument::index() const {
  return dtype("int64 or int32", {ScalarType::Long, ScalarType::Int});
}

const Argument& Argument::seed() const {
  dtype("int64", {ScalarType::Long});
  if (tensor.numel() != 1) reject("have one element", std::to_string(tensor.numel()));
  return *this;
}

const Argument& Argument::beside(const Argument& other) const {
  if (tensor.is_cuda() != other.tensor.is_cuda() ||
      (tensor.is_cuda() && tensor.get_device_index() != other.tensor.get_device_index())) {
    reject("be on the device of " + std::string(other.name) + ", " + describe_device(other.tensor),
           describe_device(tensor));
  }
  return *this;
}

const Argument& Argument::rows_fit_int32() const {
  if (tensor.size(0) > INT32_MAX) reject("have fewer than 2^31 rows", std::to_string(tensor.size(0)));
  return *this;
}

void check_lambda(const char* name, double lambda) {
  if (std::isnan(lambda)) throw std::runtime_error(std::string(name) + " must be a number, got NaN");
}

}  // namespace engage::ops
