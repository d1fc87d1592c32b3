// knn on few rows, and its two steps around the GEMM; engage_ops/ops/knn.py walks the tiles.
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

void check_neighbor_count(const Tensor& z, int64_t k) {
  STD_TORCH_CHECK(0 < k && k < z.size(0), "k must lie between 1 and rows - 1, got ", k);
}

Tensor knn_direct(Tensor z, int64_t k) {
  check_points(z);
  check_neighbor_count(z, k);
  Workspace workspace(z);
  const Tensor neighbors = workspace.empty({z.size(0), k}, ScalarType::Long);
  backend::knn_direct({workspace.rows(z), k, padded_rows(z.size(0)), nullptr,
                       workspace.scratch<double>(z.size(0) * k), writable<int64_t>(neighbors)},
                      workspace.queue);
  return neighbors;
}

// Returns the GEMM's operand and the search's state: bounds, distances and neighbours.
std::tuple<Tensor, Tensor, Tensor, Tensor> knn_setup(Tensor z, int64_t k, ScalarType operand_type) {
  check_points(z);
  check_neighbor_count(z, k);
  const int64_t rows = z.size(0), padded = padded_rows(z.size(0));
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
  job.log_gaps = workspace.scratch<float>((kSamples + 1) * kSamples);
  job.anchor_rows = workspace.scratch<uint32_t>(kAnchors);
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

}  // namespace

ENGAGE_REGISTER(library) {
  library.impl("_knn_direct", TORCH_BOX(&knn_direct));
  library.impl("_knn_setup", TORCH_BOX(&knn_setup));
  library.impl("_knn_tile", TORCH_BOX(&knn_tile));
}

}  // namespace engage::ops
