// Neighbour search: the minima of a tile, and the per-row steps of core/knn.h on one thread each.
#include <algorithm>
#include <atomic>

#include "core/backend.h"
#include "cpu/checks.h"
#include "cpu/parallel.h"
#include "cpu/team.h"

namespace engage::cpu {
namespace {

// The row and column minima of one group of rows.
void find_minima(const KnnTile& job, int64_t row_group) {
  static_assert(kAnchors == 16, "look_up takes a table of 16");
  constexpr int kVectors = kGroup / kLanes<float>;
  constexpr int kPanel = 1024;  // columns whose bounds stay in the first-level cache
  const Search& search = job.search;
  const Tile& tile = job.tile;
  const float error = job.cosine_error;
  for (int64_t panel = 0; panel < tile.columns; panel += kPanel) {
    const int columns = int(lesser<int64_t>(kPanel, tile.columns - panel));
    const int64_t first_other = tile.column_begin + panel;
    const int32_t* anchors = search.anchors() + first_other;
    const float* lengths = search.lengths() + first_other;
    alignas(64) float column_least[kPanel];
    std::fill_n(column_least, columns, kInfinity);
    for (int64_t row = row_group * kGroup; row < (row_group + 1) * kGroup; ++row) {
      const int64_t point = tile.row_begin + row;
      const float* own_terms = search.terms_of_row(point);
      const float* other_terms = search.terms_to_anchor(search.anchors()[point]) + first_other;
      const float length = search.lengths()[point];
      const float* cosines = job.cosines + row * tile.columns + panel;
      float* minima = job.row_minima + (row * tile.columns + panel) / kGroup;
      for (int group = 0; group < columns / kGroup; ++group) {
        Floats least = splat(kInfinity);
        for (int v = 0; v < kVectors; ++v) {
          const int c = group * kGroup + v * kLanes<float>;
          const Floats bound = lower_bound(look_up(own_terms, load(anchors + c)) + load(other_terms + c),
                                           length * load(lengths + c), load(cosines + c), error);
          least = lesser(least, bound);
          store(column_least + c, lesser(load(column_least + c), bound));
        }
        minima[group] = least_of(least);
      }
    }
    for (int c = 0; c < columns; ++c) {
      job.column_minima[(panel + c) * (tile.rows / kGroup) + row_group] = column_least[c];
    }
  }
}

// Brings one point's list up to date with its line of the tile. Uses up the line's minima.
template <class T>
void refine_line(const KnnTile& job, int64_t line) {
  const Search& search = job.search;
  const Tile& tile = job.tile;
  const bool is_row = line < tile.rows;
  const int64_t column = line - tile.rows + tile.first_mirrored();
  const int64_t point = is_row ? tile.row_begin + line : tile.column_begin + column;
  if (!search.is_query(point)) return;
  const int64_t first_other = is_row ? tile.column_begin : tile.row_begin;
  const int groups = int((is_row ? tile.columns : tile.rows) / kGroup);
  float* minima = is_row ? job.row_minima + line * groups : job.column_minima + column * groups;
  const float* cosines = job.cosines + (is_row ? line * tile.columns : column);
  const int64_t cosine_stride = is_row ? 1 : tile.columns;
  const float* own_terms = search.terms_of_row(point);
  const float* other_terms = search.terms_to_anchor(search.anchors()[point]);
  const float length = search.lengths()[point];

  while (true) {
    Ranked best{kInfinity, 0};  // where: the group
    for (int group = 0; group < groups; ++group) {
      if (minima[group] < best.value) best = {minima[group], uint32_t(group)};
    }
    if (!search.is_open(point, best.value)) return;

    const int64_t first = int64_t(best.where) * kGroup;
    // No distance rules out a bound below zero, so those need not wait for a turn each. A tight cluster
    // far from every anchor has no others.
    const float limit = greater(best.value, 0.f);
    Ranked next{kInfinity, 0};  // where: one bit for each candidate whose turn it is
    for (int entry = 0; entry < kGroup; ++entry) {
      const int64_t other = first_other + first + entry;
      const float bound = lower_bound(own_terms[search.anchors()[other]] + other_terms[other],
                                      length * search.lengths()[other],
                                      cosines[(first + entry) * cosine_stride], job.cosine_error);
      next.where |= uint32_t((bound >= best.value) & (bound <= limit)) << entry;
      next.value = lesser(next.value, bound > limit ? bound : kInfinity);
    }
    minima[best.where] = next.value;
    for (uint32_t turn = next.where; turn != 0; turn &= turn - 1) {
      const int64_t other = first_other + first + __builtin_ctz(turn);
      if (other != point) measure_candidate<T>(OneThread{}, search, point, other);
    }
  }
}

template <class T>
void set_up(const KnnSetup& job) {
  const Rows& z = job.search.z;
  const auto measure = job.operand_type == OperandType::kFixed16 ? measure_row<T, int16_t, OneThread>
                                                                 : measure_row<T, float, OneThread>;
  std::fill_n(job.owners, job.table_words(), 0);
  const int pairs = job.sample_count() * job.sample_count();
  for (int pair = 0; pair < pairs; ++pair) measure_samples<T>(OneThread{}, job, pair);
  choose_anchors(OneThread{}, job);
  std::atomic<bool> finite = true;
  parallel(job.search.padded, 8 * z.width + 200, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (!measure(OneThread{}, job, row)) finite = false;
    }
  });
  if (!finite) reject_points(job.search);
  parallel(job.search.padded, 200, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) enter_row(OneThread{}, job, row);
  });
}

// A row has far more candidates than a mirrored column, so threads share each kind out evenly.
template <class T>
void refine(const KnnTile& job) {
  const int64_t rows = job.tile.rows, mirrored = job.tile.lines() - rows;
  parallel(rows, 1000, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) refine_line<T>(job, line);
    for (int64_t column = mirrored * begin / rows; column < mirrored * end / rows; ++column) {
      refine_line<T>(job, rows + column);
    }
  });
}

}  // namespace
}  // namespace engage::cpu

namespace engage::backend {

void knn_setup(const KnnSetup& job, Queue) {
  STD_TORCH_CHECK(job.operand_type != OperandType::kFloat16, "the CPU does not multiply in float16");
  job.search.z.type == Real::kFloat32 ? cpu::set_up<float>(job) : cpu::set_up<double>(job);
}

void knn_refine(const KnnMinima&, Queue) { throw std::runtime_error("the CPU takes tiles of cosines"); }

void knn_tile(const KnnTile& job) {
  cpu::parallel(job.tile.rows / kGroup, kGroup * job.tile.columns, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) cpu::find_minima(job, group);
  });
  job.search.z.type == Real::kFloat32 ? cpu::refine<float>(job) : cpu::refine<double>(job);
}

}  // namespace engage::backend
