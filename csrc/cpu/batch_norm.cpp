#include <vector>

#include "core/backend.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace engage::cpu {
namespace {

constexpr int kLane = kLanes<float>;

// Count vectors of columns, whose sums stay in registers. Unless they are `Whole`, one of `lanes`.
template <Sweep kind, int Count, bool Whole>
void sweep_panel(const SweepRows& job, int64_t view, const Pieces::Piece& piece, int64_t column, int lanes,
                 double* sums) {
  const size_t bytes = sizeof(float) * (Whole ? kLane : lanes);
  const auto read = [&](const float* all, int64_t at, float absent = 0) {
    Floats values = splat(absent);
    if (all) memcpy(&values, all + at, bytes);
    return values;
  };
  const int64_t width = job.width;
  Floats shared[Count], gates[Count][4], gated_sums[Count] = {};  // a gated sum is only a bias's gradient
  Wide first[Count] = {}, second[Count] = {};
  ENGAGE_UNROLL
  for (int v = 0; v < Count; ++v) {
    const int64_t own = column + v * kLane;
    shared[v] = read(job.graph_grad, (view * job.pieces.graphs + piece.graph) * width + own);
    for (int i = 0; i < 4; ++i) gates[v][i] = read(job.gates, (view * 4 + i) * width + own, i == 0);
  }
  const float *const all_x = job.x, *const all_grads = job.grad;
  float* const gated = job.gated;
  const int64_t base = view * job.pieces.rows * width + column, end = base + piece.end * width;
  for (int64_t at = base + piece.begin * width; at < end; at += width) {
    ENGAGE_UNROLL
    for (int v = 0; v < Count; ++v) {
      const Floats x = read(all_x, at + v * kLane);
      const Floats d = kind == Sweep::kMoments ? x : read(all_grads, at + v * kLane) + shared[v];
      if constexpr (kind == Sweep::kGate) {
        const Floats result = gate(d, x, gates[v][0], gates[v][1], gates[v][2], gates[v][3]);
        memcpy(gated + at + v * kLane, &result, bytes);
        gated_sums[v] += result;
      } else {
        first[v].add(widen(d));
        second[v].add_product(widen(d), widen(x));
      }
    }
  }
  ENGAGE_UNROLL
  for (int v = 0; v < Count; ++v) {
    const Wide both[] = {kind == Sweep::kGate ? widen(gated_sums[v]) : first[v], second[v]};
    for (int i = 0; i < 2; ++i) memcpy(sums + i * width + column + v * kLane, both + i, 2 * bytes);
  }
}

template <Sweep kind>
void sweep_piece(const SweepRows& job, int64_t view, int64_t index) {
  const Pieces::Piece piece = job.pieces.at(index);
  const int64_t width = job.width;
  double* sums = job.sums + (view * job.pieces.count() + index) * 2 * width;
  if (piece.graph == job.pieces.graphs) {
    std::fill_n(sums, 2 * width, 0.);
    if (kind == Sweep::kGate && piece.begin < piece.end) {
      std::fill_n(job.gated + (view * job.pieces.rows + piece.begin) * width,
                  (piece.end - piece.begin) * width, 0.f);
    }
    return;
  }
  int64_t column = 0;
  const auto sweep = [&](auto panel, int64_t columns) {
    for (; column + columns <= width; column += columns) panel(job, view, piece, column, int(columns), sums);
  };
  if (kVectorBytes == 64) sweep(sweep_panel<kind, 4, true>, 4 * kLane);
  sweep(sweep_panel<kind, 2, true>, 2 * kLane);
  sweep(sweep_panel<kind, 1, true>, kLane);
  if (column < width) sweep(sweep_panel<kind, 1, false>, width - column);
}

template <class Job>
void for_each_cell(const Job& given) {
  parallel(given.rows, 2 * given.width, [&](int64_t begin, int64_t end) {
    const Job job = given;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < job.width; ++column) job(row, column);
    }
  });
}

}  // namespace
}  // namespace engage::cpu

namespace engage::backend {

void sweep_rows(const SweepRows& job, Queue) {
  const auto sweep = job.kind == Sweep::kMoments    ? cpu::sweep_piece<Sweep::kMoments>
                     : job.kind == Sweep::kGradient ? cpu::sweep_piece<Sweep::kGradient>
                                                    : cpu::sweep_piece<Sweep::kGate>;
  const int64_t count = job.pieces.count();
  cpu::parallel(job.views * count, (job.pieces.rows / count + 4) * job.width / 4,
                [&](int64_t begin, int64_t end) {
                  for (int64_t task = begin; task < end; ++task) sweep(job, task / count, task % count);
                });
}

void sum_pieces(const SumPieces& job, Queue) {
  cpu::parallel(job.groups, job.count * job.columns / 4, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      std::vector<double> totals(job.columns);
      for (int64_t piece = 0; piece < job.count; ++piece) {
        const double* sums = job.sums + (group * job.count + piece) * job.stride;
        for (int64_t column = 0; column < job.columns; ++column) totals[column] += sums[column];
      }
      for (int64_t column = 0; column < job.columns; ++column) job.put(group, column, totals[column]);
    }
  });
}

void for_each_cell(const Normalize& job, Queue) { cpu::for_each_cell(job); }
void for_each_cell(const NormGradient& job, Queue) { cpu::for_each_cell(job); }
void for_each_cell(const Readout& job, Queue) { cpu::for_each_cell(job); }

}  // namespace engage::backend
