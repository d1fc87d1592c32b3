// Exact neighbour search. A GEMM in low precision gives a lower bound on every squared
// distance; candidates are then measured exactly, best bound first, until no bound can beat the
// k-th distance found.
//
// A GEMM's error grows with the length of its operands, so each row is written as its nearest of a
// few anchor rows plus a residual: x = a + u, y = b + v. Then
//
//   |x - y|^2 = (|x - b|^2 - |a - b|^2 / 2) + (|y - a|^2 - |a - b|^2 / 2) - 2 |u| |v| cos(u, v)
//
// and only the cosine comes from the GEMM. Distant clusters and heavy tails keep tight bounds.
//
// A `Team` is the threads that work on one row: a warp on CUDA, one vectorised thread on the CPU.
#pragma once

#include "core/arrays.h"
#include "core/tile.h"

namespace engage {

constexpr int kAnchors = 16;

// Squared distances outside this range do not fit the float32 bounds. Below it a residual counts as
// zero; above it a row is a candidate for everyone. Both stay exact.
constexpr double kTinyDistance = 1e-36, kHugeDistance = 1e30;

ENGAGE_INLINE bool is_finite_distance(double squared) { return squared < 1e76; }

// The term of a point that takes no part. It outweighs every other term, and a product with 0 is still 0.
constexpr float kAbsent = 1e38f;
ENGAGE_INLINE bool is_bound(float bound) { return bound < kAbsent / 2; }

// What a search keeps from tile to tile. Its points are the rows of `base`, and from `first_query` on
// those of `z`. Without a separate base, these are the same points.
struct Search {
  static constexpr int kBoundWords = 2 * kAnchors + 2;

  Rows z, base;  // float32 or float64
  int64_t k, first_query, padded;
  float* bounds;       // [kBoundWords * padded + 1], laid out as below
  double* distances;   // [rows of z, k], ascending, as distance_key gives them
  int64_t* neighbors;  // [rows of z, k]

  ENGAGE_INLINE bool is_candidate(int64_t point) const { return point < base.count; }
  ENGAGE_INLINE bool is_query(int64_t point) const { return in_range(point - first_query, z.count); }
  ENGAGE_INLINE double* distances_of(int64_t point) const { return distances + (point - first_query) * k; }
  ENGAGE_INLINE int64_t* neighbors_of(int64_t point) const { return neighbors + (point - first_query) * k; }

  template <class T>
  ENGAGE_INLINE const T* row(int64_t point) const {
    return is_candidate(point) ? base.row<T>(point) : z.row<T>(point - first_query);
  }

  // Whether a candidate with this bound could still enter the point's list.
  ENGAGE_INLINE bool is_open(int64_t point, float bound) const {
    return is_bound(bound) && (bound <= 0 || bound <= distances_of(point)[k - 1]);
  }

  // The bracketed terms above, in two layouts so that a tile reads both in order.
  ENGAGE_INLINE float* terms_of_row(int64_t row) const { return bounds + row * kAnchors; }
  ENGAGE_INLINE float* terms_to_anchor(int anchor) const { return bounds + (kAnchors + anchor) * padded; }
  // sqrt(2) |u|
  ENGAGE_INLINE float* lengths() const { return bounds + 2 * kAnchors * padded; }
  ENGAGE_INLINE int32_t* anchors() const { return reinterpret_cast<int32_t*>(lengths() + padded); }
  ENGAGE_INLINE int32_t& anchor_count() const { return anchors()[padded]; }
};

// On the CPU, a tile of cosines.
struct KnnTile {
  Search search;
  Tile tile;
  const float* cosines;  // [tile.rows, tile.columns]
  float cosine_error;
  // Scratch: each line's least bound in each group of kGroup candidates.
  float* row_minima;     // [tile.rows, tile.columns / kGroup]
  float* column_minima;  // [tile.columns, tile.rows / kGroup]
};

constexpr int kMaxBlock = 128, kMaxGroups = 256;

// On CUDA, what engage_ops/ops/fused/search.py leaves of a tile: for each line and each group of `block`
// candidates, the least bound and the next. First [2, columns / block, rows], then [2, rows / block,
// columns].
struct KnnMinima {
  Search search;
  Tile tile;
  const uint32_t* minima;
  int block;
  float cosine_error;
  const void* operand;
  int64_t operand_width;
};

struct Ranked {
  float value;
  uint32_t where;

  struct Least {
    ENGAGE_INLINE Ranked operator()(Ranked a, Ranked b) const {
      return a.value < b.value || (a.value == b.value && a.where < b.where) ? a : b;
    }
  };
};

// For floats and for vectors of them. A bound is recomputed to find the entry that gave a minimum,
// so this must round the same everywhere: the build turns fused multiply-add off.
template <class Value>
ENGAGE_INLINE Value lower_bound(Value terms, Value lengths, Value cosine, float cosine_error) {
  return terms - lengths * (cosine + cosine_error);
}

// The key of identical rows.
template <class T>
constexpr double kNoDistance = sizeof(T) == 4 ? 0 : -double(kInfinity);

// The squared distance. Where even float64 underflows, a negative number that keeps the order.
template <class T, class Team>
ENGAGE_INLINE double distance_key(Team team, const T* a, const T* b, int64_t width) {
  const double squared = team.squared_distance(a, b, width);
  if (sizeof(T) == 4 || !(squared < 0x1p-900)) return squared;
  double magnified = 0;
  for (int64_t c = team.lane(); c < width; c += team.kSize) {
    const double gap = (a[c] - b[c]) * 0x1p600;
    magnified += gap * gap;
  }
  return -1 / team.reduce(magnified, [](double x, double y) { return x + y; });
}

ENGAGE_INLINE void insert_neighbor(const Search& search, int64_t point, int64_t other, double distance) {
  double* distances = search.distances_of(point);
  int64_t* neighbors = search.neighbors_of(point);
  const auto beats = [&](int64_t place) {
    return distance < distances[place] || (distance == distances[place] && other < neighbors[place]);
  };
  int64_t place = search.k - 1;
  if (!beats(place)) return;
  for (; place > 0 && beats(place - 1); --place) {
    distances[place] = distances[place - 1];
    neighbors[place] = neighbors[place - 1];
  }
  distances[place] = distance;
  neighbors[place] = other;
}

// Measures a candidate exactly, and gives it its place in the point's list. Returns its key.
template <class T, class Team>
ENGAGE_INLINE double measure_candidate(Team team, const Search& search, int64_t point, int64_t other) {
  const double distance = distance_key(team, search.z.row<T>(point - search.first_query),
                                       search.base.row<T>(other), search.z.width);
  if (team.lane() == 0) insert_neighbor(search, point, other, distance);
  return distance;
}

// For so few rows that measuring them costs less than setting up the bounds. `may_win(other)` can rule
// rows out. False if a row is not finite.
template <class T, class Team, class Filter>
ENGAGE_INLINE bool search_directly(Team team, const Search& search, int64_t row, Filter may_win) {
  const int64_t point = search.first_query + row;
  for (int64_t place = 0; team.lane() == 0 && place < search.k; ++place) {
    search.distances_of(point)[place] = kInfinity;
    search.neighbors_of(point)[place] = 0;
  }
  for (int64_t other = 0; other < search.base.count; ++other) {
    if (other == point || !may_win(other)) continue;
    if (!is_finite_distance(measure_candidate<T>(team, search, point, other))) return false;
  }
  return true;
}

}  // namespace engage
