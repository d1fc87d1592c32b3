// SAM scores. A few neighbouring lanes share each node.
#pragma once

#include "core/faults.h"
#include "cuda/packs.cuh"
#include "cuda/pooling.cuh"
#include "cuda/thresholds.cuh"

namespace engage::cuda {

ENGAGE_DEVICE int64_t checked_neighbor(const Indices& neighbors, int64_t row, int64_t n) {
  const int64_t other = neighbors.at(row, n);
  ENGAGE_REQUIRE(in_range(other, neighbors.rows), ENGAGE_BAD_NEIGHBOR);
  return other;
}

// Each graph's mean plus its neighbours', written over the pieces, which are no longer needed.
ENGAGE_DEVICE void smooth_means(const Augment& job) {
  const ScoreStage& stage = job.scoring;
  const int64_t width = stage.z.width;
  for_each_cell(job.graphs.count(), width, [&](int64_t graph, int64_t column) {
    const double* means = stage.pooling.means + column;
    double sum = means[graph * width];
    for (int64_t n = 0; n < stage.neighbors.columns; ++n) {
      sum += means[checked_neighbor(stage.neighbors, graph, n) * width];
    }
    stage.pooling.pieces[graph * width + column] = sum;
  });
}

// These two take N columns from `column` on, then skip `step` columns ahead.
template <class T, int N>
ENGAGE_DEVICE Projection project_on_neighbors(const ScoreStage& stage, int64_t node, int64_t column,
                                              int step) {
  constexpr int kInFlight = 4;
  const int64_t k = stage.neighbors.columns;
  Projection projection{};
  for (; column < stage.z.width; column += step) {
    const auto own = Pack<T, N>::load(stage.z.row<T>(node) + column);
    Loaded<T> sums[N];
    ENGAGE_UNROLL
    for (int i = 0; i < N; ++i) sums[i] = Loaded<T>(own.at[i]);
    for (int64_t first = 0; first < k; first += kInFlight) {
      uint32_t others[kInFlight];
      bool valid = true;
      ENGAGE_UNROLL
      for (int n = 0; n < kInFlight; ++n) {
        const int64_t other = first + n < k ? stage.neighbors.at(node, first + n) : node;
        valid &= in_range(other, stage.z.count);
        others[n] = uint32_t(other);
      }
      ENGAGE_REQUIRE(valid, ENGAGE_BAD_NEIGHBOR);
      Pack<T, N> rows[kInFlight];
      ENGAGE_UNROLL
      for (int n = 0; n < kInFlight; ++n) rows[n] = Pack<T, N>::load(stage.z.row<T>(others[n]) + column);
      ENGAGE_UNROLL
      for (int n = 0; n < kInFlight; ++n) {
        ENGAGE_UNROLL
        for (int i = 0; i < N; ++i) sums[i] += first + n < k ? Loaded<T>(rows[n].at[i]) : 0;
      }
    }
    ENGAGE_UNROLL
    for (int i = 0; i < N; ++i) projection.add(sums[i], Loaded<T>(own.at[i]));
  }
  return projection;
}

template <class T, int N>
ENGAGE_DEVICE Projection project_on_graph(const ScoreStage& stage, int64_t node, int64_t graph,
                                          int64_t column, int step) {
  Projection projection{};
  for (; column < stage.z.width; column += step) {
    const auto own = Pack<T, N>::load(stage.z.row<T>(node) + column);
    const auto direction = Pack<double, N>::load(stage.pooling.pieces + graph * stage.z.width + column);
    ENGAGE_UNROLL
    for (int i = 0; i < N; ++i) projection.add(direction.at[i], Loaded<T>(own.at[i]));
  }
  return projection;
}

// Writes the raw scores, given project(node, first column, step). Returns the number of blocks that
// published their range.
template <int N, class Project>
ENGAGE_DEVICE int activate_nodes(const Augment& job, Moments* partials, Project project) {
  int lanes = 1;
  while (lanes < kWarp && lanes * N < job.scoring.z.width) lanes *= 2;
  const WarpRun run(job.nodes, kWarp / lanes);
  const uint32_t end = uint32_t(run.end);
  const int column = lane() % lanes * N;
  float least = kInfinity, most = -kInfinity;
  for (uint32_t first = uint32_t(run.begin); first < end; first += kWarp / lanes) {
    const uint32_t node = first + lane() / lanes;
    const Projection part = node < end ? project(node, column, lanes * N) : Projection{};
    const Projection projection = warp_reduce(part, Merge{}, lanes);
    if (node < end && column == 0) {
      const float raw = projection.activation();
      ENGAGE_REQUIRE(raw >= 0.f, ENGAGE_BAD_EMBEDDING);
      job.scoring.scores[node] = raw;
      least = lesser(least, raw);
      most = greater(most, raw);
    }
  }
  publish({0, 0, 0, least, most}, partials, run.blocks);
  return run.blocks;
}

template <class T, int N>
ENGAGE_DEVICE int activate_nodes(const Augment& job, Moments* partials) {
  if (!job.scoring.pool) {
    return activate_nodes<N>(job, partials, [&](uint32_t node, int column, int step) {
      return project_on_neighbors<T, N>(job.scoring, node, column, step);
    });
  }
  GraphCursor cursor;
  return activate_nodes<N>(job, partials, [&](uint32_t node, int column, int step) {
    cursor.seek(job.graphs, node);
    return project_on_graph<T, N>(job.scoring, node, cursor.graph, column, step);
  });
}

ENGAGE_DEVICE void score_nodes(const Augment& job, Moments* partials) {
  const ScoreStage& stage = job.scoring;
  if (stage.pool) {
    grid_sync();
    smooth_means(job);
    grid_sync();
  }
  int blocks = 0;
  with_real_type(stage.z.type, [&](auto zero) {
    using T = decltype(zero);
    constexpr int N = sizeof(T) == 8 ? 2 : 4;  // eight halves would spill registers
    const bool packs_fit =
        Pack<T, N>::is_aligned(stage.z.data) && stage.z.width % N == 0 && stage.z.stride % N == 0;
    blocks = packs_fit ? activate_nodes<T, N>(job, partials) : activate_nodes<T, 1>(job, partials);
  });
  grid_sync();
  const Moments range = block_broadcast(collect(partials, blocks));
  if (may_have_underflowed(stage.z, range.most)) {
    for_each_in_grid(job.nodes, [&](int64_t node) {
      for (int64_t c = 0; c < stage.z.width; ++c) {
        ENGAGE_REQUIRE(!is_too_small(stage.z.row<double>(node)[c]), ENGAGE_TINY_EMBEDDING);
      }
    });
  }
  for_each_in_grid(job.nodes, [&](int64_t node) { stage.scores[node] = range.rescale(stage.scores[node]); });
}

}  // namespace engage::cuda
