// The product that engage_ops/ops/tiling.py uses for int16 operands.
#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

void fixed_product(Tensor a, Tensor b, Tensor out) {
  Argument{"a", a}.shape("[rows, width]", {kAny, kAny}).dtype("int16", {ScalarType::Short});
  Argument{"b", b}.shape("[columns, width]", {kAny, a.size(1)}).dtype("int16", {ScalarType::Short});
  Argument{"out", out}.shape("[rows, columns]", {a.size(0), b.size(0)}).dtype("float32", {ScalarType::Float});
  STD_TORCH_CHECK((a.size(0) | b.size(0)) % kGroup == 0 && a.size(1) % 2 == 0 && out.is_contiguous(),
                  "operands must be padded, and out contiguous");
  Workspace workspace(a);
  backend::fixed_product({static_cast<const int16_t*>(workspace.dense(a)),
                          static_cast<const int16_t*>(workspace.dense(b)), a.size(0), b.size(0), a.size(1),
                          writable<float>(out)});
}

}  // namespace

ENGAGE_REGISTER(library) { library.impl("_fixed_product", TORCH_BOX(&fixed_product)); }

}  // namespace engage::ops
