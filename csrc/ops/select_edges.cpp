#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

std::tuple<Tensor, Tensor> select_edges(Tensor edge_index, Tensor mask1, Tensor mask2) {
  const Argument edges{"edge_index", edge_index};
  edges.shape("[2, edges]", {2, kAny}).index();
  for (const Argument& mask : {Argument{"mask1", mask1}, Argument{"mask2", mask2}}) {
    mask.shape("[edges]", {edge_index.size(1)}).dtype("bool", {ScalarType::Bool}).beside(edges);
  }
  Workspace workspace(edge_index);
  SelectEdges job{};
  job.edge_index = as_indices(edge_index);
  job.masks[0] = static_cast<const uint8_t*>(workspace.dense(mask1));
  job.masks[1] = static_cast<const uint8_t*>(workspace.dense(mask2));
  job.parts = workspace.scratch<KeptCounts>(kMaxParts);
  job.total = backend::count_edges(job, workspace.queue);

  const Tensor view1 = workspace.empty({2, job.total.view[0]}, edge_index.scalar_type());
  const Tensor view2 = workspace.empty({2, job.total.view[1]}, edge_index.scalar_type());
  job.outputs[0] = view1.mutable_data_ptr();
  job.outputs[1] = view2.mutable_data_ptr();
  backend::select_edges(job, workspace.queue);
  return {view1, view2};
}

}  // namespace

ENGAGE_REGISTER(library) { library.impl("_select_edges", TORCH_BOX(&select_edges)); }

}  // namespace engage::ops
