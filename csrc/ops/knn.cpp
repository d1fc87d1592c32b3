// knn on few rows, and its steps around the GEMM; engage_ops/ops/knn.py walks the tiles.
#include <bit>

#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

// A search without its arrays. Base and queries are each padded to a multiple of `block`.
Search describe_search(Workspace& workspace, const Tensor& z, const OptionalTensor& base, int64_t k,
                       int64_t block) {
  const Argument queries{"z", z};
  queries.shape("[rows, width]", {kAny, kAny})
      .dtype("float32 or float64", {ScalarType::Float, ScalarType::Double})
      .rows_fit_int32();
  if (base) {
    Argument{"base", *base}
        .shape("[rows, width]", {kAny, z.size(1)})
        .dtype("of z", {z.scalar_type()})
        .beside(queries)
        .rows_fit_int32();
  }
  Search search{workspace.rows(z)};
  search.base = base ? workspace.rows(*base) : search.z;
  STD_TORCH_CHECK(0 < k && k <= search.base.count - !base,
                  "k must lie between 1 and the number of candidates, got ", k);
  search.k = k;
  search.first_query = base ? round_up(search.base.count, block) : 0;
  search.padded = search.first_query + round_up(search.z.count, block);
  return search;
}

void attach_state(Search& search, const Tensor& bounds, const Tensor& distances, const Tensor& neighbors) {
  Argument{"bounds", bounds}.shape("from _knn_setup", {Search::kBoundWords * search.padded + 1});
  search.bounds = writable<float>(bounds);
  search.distances = writable<double>(distances);
  search.neighbors = writable<int64_t>(neighbors);
}

Tensor knn_direct(Tensor z, OptionalTensor base, int64_t k) {
  Workspace workspace(z);
  Search search = describe_search(workspace, z, base, k, kGroup);
  const Tensor neighbors = workspace.empty({z.size(0), k}, ScalarType::Long);
  search.distances = workspace.scratch<double>(z.size(0) * k);
  search.neighbors = writable<int64_t>(neighbors);
  backend::knn_direct(search, workspace.queue);
  return neighbors;
}

// Returns the GEMM's operand and the search's state: bounds, distances and neighbours.
std::tuple<Tensor, Tensor, Tensor, Tensor> knn_setup(Tensor z, OptionalTensor base, int64_t k, int64_t block,
                                                     int64_t operand_width, ScalarType operand_type) {
  Workspace workspace(z);
  KnnSetup job{describe_search(workspace, z, base, k, block)};
  const int64_t rows = job.search.base.count, padded = job.search.padded;
  STD_TORCH_CHECK(operand_width >= z.size(1), "the operand must be as wide as z");
  const Tensor operand = workspace.empty({padded, operand_width}, operand_type);
  Argument{"operand", operand}.dtype("float32, float16 or int16",
                                     {ScalarType::Float, ScalarType::Half, ScalarType::Short});
  const Tensor bounds = workspace.empty({Search::kBoundWords * padded + 1}, ScalarType::Float);
  const Tensor distances = workspace.empty({z.size(0), k}, ScalarType::Double);
  const Tensor neighbors = workspace.empty({z.size(0), k}, ScalarType::Long);
  attach_state(job.search, bounds, distances, neighbors);
  job.operand_type = operand_type == ScalarType::Short  ? OperandType::kFixed16
                     : operand_type == ScalarType::Half ? OperandType::kFloat16
                                                        : OperandType::kFloat32;
  job.operand_width = operand_width;
  job.operand = operand.mutable_data_ptr();
  job.anchor_distances = workspace.scratch<double>(padded * kAnchors);
  job.log_gaps = workspace.scratch<float>((kSamples + 1) * kSamples);
  job.anchor_rows = workspace.scratch<uint32_t>(kAnchors);
  job.slots = int64_t(std::bit_ceil(uint64_t(4 * rows)));
  job.owners = workspace.scratch<uint32_t>(job.table_words());
  job.owner_of = job.owners + job.slots;
  job.earliest = job.owner_of + rows;
  backend::knn_setup(job, workspace.queue);
  return {operand, bounds, distances, neighbors};
}

void knn_tile(Tensor z, OptionalTensor base, Tensor cosines, int64_t row_begin, int64_t column_begin,
              double cosine_error, Tensor bounds, Tensor distances, Tensor neighbors) {
  Argument{"cosines", cosines}.dtype("float32", {ScalarType::Float});
  Workspace workspace(z);
  KnnTile job{describe_search(workspace, z, base, neighbors.size(1), kGroup)};
  attach_state(job.search, bounds, distances, neighbors);
  job.tile = as_tile(cosines, row_begin, column_begin, job.search.padded);
  job.cosines = cosines.const_data_ptr<float>();
  job.cosine_error = float(cosine_error);
  const int64_t groups = cosines.numel() / kGroup;
  job.row_minima = workspace.scratch<float>(2 * groups);
  job.column_minima = job.row_minima + groups;
  backend::knn_tile(job);
}

void knn_refine(Tensor z, OptionalTensor base, Tensor operand, Tensor minima, int64_t block,
                int64_t row_begin, int64_t rows, int64_t column_begin, int64_t columns, double cosine_error,
                Tensor bounds, Tensor distances, Tensor neighbors) {
  Workspace workspace(z);
  KnnMinima job{describe_search(workspace, z, base, neighbors.size(1), block),
                {row_begin, rows, column_begin, columns}};
  attach_state(job.search, bounds, distances, neighbors);
  STD_TORCH_CHECK(std::has_single_bit(uint64_t(block)) && kGroup <= block && block <= kMaxBlock &&
                      greater(rows, columns) <= kMaxGroups * block && operand.size(1) % 64 == 0,
                  "a tile must fit the kernel");
  const int64_t planes = job.tile.lines() > rows ? 4 : 2;
  Argument{"minima", minima}
      .shape("of the tile", {planes * rows * columns / block})
      .dtype("int32", {ScalarType::Int});
  Argument{"operand", operand}
      .shape("from _knn_setup", {job.search.padded, kAny})
      .dtype("float16", {ScalarType::Half});
  job.minima = writable<uint32_t>(minima);
  job.block = int(block);
  job.cosine_error = float(cosine_error);
  job.operand = operand.const_data_ptr();
  job.operand_width = operand.size(1);
  backend::knn_refine(job, workspace.queue);
}

}  // namespace

ENGAGE_REGISTER(library) {
  library.impl("_knn_direct", TORCH_BOX(&knn_direct));
  library.impl("_knn_setup", TORCH_BOX(&knn_setup));
  library.impl("_knn_tile", TORCH_BOX(&knn_tile));
  library.impl("_knn_refine", TORCH_BOX(&knn_refine));
}

}  // namespace engage::ops
