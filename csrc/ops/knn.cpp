// The two steps of knn around the GEMM; engage_ops/ops/knn.py walks the tiles.
#include <bit>

#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

void check_points(const Tensor& z) {
  Argument{"z", z}
      .shape("[rows, width]", {kAny, kAny})
      .dtype("float32 or float64", {ScalarType::Float, ScalarType::Double})
      .rows_fit_int32();
}

Search as_search(Workspace& workspace, const Tensor& z, const Tensor& bounds, const Tensor& distances,
                 const Tensor& neighbors) {
  return {workspace.rows(z),       neighbors.size(1),           padded_rows(z.size(0)),
          writable<float>(bounds), writable<double>(distances), writable<int64_t>(neighbors)};
}

// Returns the GEMM's operand and the search's state: bounds, distances and neighbours.
std::tuple<Tensor, Tensor, Tensor, Tensor> knn_setup(Tensor z, int64_t k, ScalarType operand_type) {
  check_points(z);
  const int64_t rows = z.size(0), padded = padded_rows(z.size(0));
  STD_TORCH_CHECK(0 < k && k < rows, "k must lie between 1 and rows - 1, got ", k);
  Workspace workspace(z);
  const int64_t operand_width = padded_width(z.size(1));
  const Tensor operand = workspace.empty({padded, operand_width}, operand_type);
  Argument{"operand", operand}.dtype("float32, float16 or int16",
                                     {ScalarType::Float, ScalarType::Half, ScalarType::Short});
  const Tensor bounds = workspace.empty({Search::kBoundWords * padded}, ScalarType::Float);
  const Tensor distances = workspace.empty({rows, k}, ScalarType::Double);
  const Tensor neighbors = workspace.empty({rows, k}, ScalarType::Long);

  KnnSetup job{};
  job.search = as_search(workspace, z, bounds, distances, neighbors);
  job.operand_type = operand_type == ScalarType::Short  ? OperandType::kFixed16
                     : operand_type == ScalarType::Half ? OperandType::kFloat16
                                                        : OperandType::kFloat32;
  job.operand_width = operand_width;
  job.operand = operand.mutable_data_ptr();
  job.anchor_distances = workspace.scratch<double>(rows * kAnchors);
  job.slots = int64_t(std::bit_ceil(uint64_t(4 * rows)));
  job.owners = workspace.zeroed_scratch<uint32_t>(job.slots + rows * (k + 2));
  job.owner_of = job.owners + job.slots;
  job.earliest = job.owner_of + rows;
  backend::knn_setup(job, workspace.queue);
  return {operand, bounds, distances, neighbors};
}

void knn_tile(Tensor z, Tensor cosines, int64_t row_begin, int64_t column_begin, double cosine_error,
              Tensor bounds, Tensor distances, Tensor neighbors) {
  check_points(z);
  Argument{"cosines", cosines}.dtype("float32", {ScalarType::Float});
  Argument{"bounds", bounds}.shape("from _knn_setup", {Search::kBoundWords * padded_rows(z.size(0))});
  Workspace workspace(z);
  KnnTile job{};
  job.search = as_search(workspace, z, bounds, distances, neighbors);
  job.tile = as_tile(cosines, row_begin, column_begin, job.search.padded);
  job.cosines = cosines.const_data_ptr<float>();
  job.cosine_error = float(cosine_error);
  const int64_t groups = cosines.numel() / kGroup;
  job.row_minima = workspace.scratch<float>(2 * groups);
  job.column_minima = job.row_minima + groups;
  backend::knn_tile(job, workspace.queue);
}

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

ENGAGE_REGISTER(library) {
  library.impl("_fixed_product", TORCH_BOX(&fixed_product));
  library.impl("_knn_setup", TORCH_BOX(&knn_setup));
  library.impl("_knn_tile", TORCH_BOX(&knn_tile));
}

}  // namespace engage::ops
