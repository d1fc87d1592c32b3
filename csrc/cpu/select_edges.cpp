// Counts the kept edges of each part, then compacts the parts in parallel.
#include <utility>

#include "core/backend.h"
#include "cpu/parallel.h"

namespace engage::cpu {
namespace {

// Calls body(part, first edge, last edge + 1), in parallel. Returns the number of parts.
template <class Body>
int64_t for_each_part(int64_t edges, int64_t cost, const Body& body) {
  const int64_t length = greater<int64_t>(kBatch, ceil_div(edges, kMaxParts));
  const int64_t parts = ceil_div(edges, length);
  parallel(parts, cost * length / 8, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      body(part, part * length, lesser(edges, (part + 1) * length));
    }
  });
  return parts;
}

template <class Index>
void compact(const SelectEdges& job, int view, int64_t part, int64_t begin, int64_t end) {
  const uint8_t* mask = job.masks[view];
  const Index* sources = static_cast<const Index*>(job.edge_index.data);
  const Index* targets = sources + job.edge_index.row_stride;
  const int64_t stride = job.edge_index.column_stride;
  Index* kept_sources = static_cast<Index*>(job.outputs[view]) + job.parts[part].view[view];
  Index* kept_targets = kept_sources + job.total.view[view];
  // Every edge is written and only a kept one advances, so there is no branch to mispredict. Ending
  // on a kept edge stops that from writing into the next part.
  while (end > begin && !mask[end - 1]) --end;
  for (int64_t edge = begin, kept = 0; edge < end; kept += mask[edge++] != 0) {
    kept_sources[kept] = sources[edge * stride];
    kept_targets[kept] = targets[edge * stride];
  }
}

}  // namespace
}  // namespace engage::cpu

namespace engage::backend {

KeptCounts count_edges(const SelectEdges& job, Queue) {
  const int64_t parts =
      cpu::for_each_part(job.edge_index.columns, 1, [&](int64_t part, int64_t begin, int64_t end) {
        for (int view = 0; view < 2; ++view) {
          const uint8_t* mask = job.masks[view];
          uint32_t kept = 0;
          for (int64_t edge = begin; edge < end; ++edge) kept += mask[edge] != 0;
          job.parts[part].view[view] = kept;
        }
      });
  KeptCounts total{};
  for (int64_t part = 0; part < parts; ++part) total.merge(std::exchange(job.parts[part], total));
  return total;
}

void select_edges(const SelectEdges& job, Queue) {
  const auto compact = job.edge_index.is_int64 ? cpu::compact<int64_t> : cpu::compact<int32_t>;
  cpu::for_each_part(job.edge_index.columns, 32, [&](int64_t part, int64_t begin, int64_t end) {
    for (int view = 0; view < 2; ++view) compact(job, view, part, begin, end);
  });
}

}  // namespace engage::backend
