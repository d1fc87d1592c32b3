// Mean pooling, with one thread for each column of each chunk or graph.
#pragma once

#include "cuda/threads.cuh"

namespace engage::cuda {

template <class Visit>
ENGAGE_DEVICE void with_real_type(Real type, Visit visit) {
  switch (type) {
    case Real::kFloat16: return visit(__half{});
    case Real::kBFloat16: return visit(__nv_bfloat16{});
    case Real::kFloat32: return visit(float{});
    case Real::kFloat64: return visit(double{});
  }
}

// What a T is added in.
template <class T>
using Loaded = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class Visit>
ENGAGE_DEVICE void for_each_cell(int64_t rows, int64_t width, Visit visit) {
  for_each_in_grid(rows * width, [&](int64_t cell) { visit(cell / width, cell % width); });
}

// The sum of values[0], values[stride], ..., with several loads in flight.
template <class T>
ENGAGE_DEVICE double strided_sum(const T* values, int64_t count, int64_t stride) {
  constexpr int kInFlight = 8;
  double sum = 0;
  for (int64_t first = 0; first < count; first += kInFlight) {
    Loaded<T> some[kInFlight];
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      some[i] = first + i < count ? Loaded<T>(values[(first + i) * stride]) : 0;
    }
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) sum += some[i];
  }
  return sum;
}

ENGAGE_DEVICE void pool_graphs(const Augment& job) {
  const Rows& z = job.scoring.z;
  const Pooling& pooling = job.scoring.pooling;
  const int64_t chunks = pooling.chunks(job.nodes), width = z.width;
  for_each_cell(chunks, width, [&](int64_t chunk, int64_t column) {
    pooling.for_each_piece(job.graphs, job.nodes, chunk, [&](int64_t piece, int64_t begin, int64_t end) {
      with_real_type(z.type, [&](auto zero) {
        pooling.pieces[piece * width + column] =
            strided_sum(z.row<decltype(zero)>(begin) + column, end - begin, z.stride);
      });
    });
  });
  grid_sync();

  // So that no thread sums all the pieces of a huge graph, the graph in which a bundle of chunks
  // begins folds its pieces of that bundle into the first.
  constexpr int kBundle = 64;
  const int64_t bundle_nodes = kBundle * pooling.chunk_nodes;
  for_each_cell(ceil_div(chunks, kBundle), width, [&](int64_t bundle, int64_t column) {
    GraphCursor cursor;
    cursor.seek(job.graphs, uint32_t(bundle * bundle_nodes));
    double* first = pooling.pieces + (cursor.graph + bundle * kBundle) * width + column;
    *first =
        strided_sum(first, lesser<int64_t>(kBundle, pooling.chunks(cursor.end) - bundle * kBundle), width);
  });
  grid_sync();

  for_each_cell(job.graphs.count(), width, [&](int64_t graph, int64_t column) {
    const int64_t begin = job.graphs.begin(graph), end = job.graphs.end(graph);
    double mean = 0;
    if (begin < end) {
      const double* pieces = pooling.pieces + graph * width + column;
      const int64_t first = begin / pooling.chunk_nodes, beyond = pooling.chunks(end);
      const int64_t bundled = lesser(beyond, ceil_div(begin, bundle_nodes) * kBundle);
      mean = strided_sum(pieces + first * width, bundled - first, width) +
             strided_sum(pieces + bundled * width, ceil_div(beyond - bundled, kBundle), kBundle * width);
      mean /= double(end - begin);
    }
    pooling.means[graph * width + column] = mean;
  });
}

}  // namespace engage::cuda
