// The parts of csrc/core that no operator returns directly.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/moments.h"
#include "core/philox.h"

PYBIND11_MODULE(core_bindings, module) {
  module.def("philox", [](std::array<uint32_t, 4> counter, uint64_t key) {
    using Words = engage::FourWords<uint32_t>;
    return engage::same_bits<std::array<uint32_t, 4>>(engage::philox(engage::same_bits<Words>(counter), key));
  });
  module.def("fixed_point_sum", [](const std::vector<double>& values) {
    engage::FixedPointSum sum{};
    for (const double value : values) sum.add(value);
    return sum.value();
  });
}
