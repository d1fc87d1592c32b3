#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

Tensor feature_draws(Tensor positions, Tensor probabilities, Tensor seed) {
  const Argument first{"positions", positions};
  first.shape("[entries]", {kAny}).index();
  Argument{"probabilities", probabilities}.shape("[entries]", {positions.size(0)}).floating().beside(first);
  Argument{"seed", seed}.seed().beside(first);
  Workspace workspace(positions);
  const Tensor drawn = workspace.empty({positions.size(0)}, ScalarType::Bool);
  backend::feature_draws(
      {positions.size(0), static_cast<const int64_t*>(workspace.dense(positions, ScalarType::Long)),
       static_cast<const float*>(workspace.dense(probabilities, ScalarType::Float)),
       seed.const_data_ptr<int64_t>(), writable<uint8_t>(drawn)},
      workspace.queue);
  return drawn;
}

}  // namespace

ENGAGE_REGISTER(library) { library.impl("_feature_draws", TORCH_BOX(&feature_draws)); }

}  // namespace engage::ops
