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
#include "core/fixed_product.h"
#include "core/tile.h"

namespace engage {

constexpr int kAnchors = 16;
constexpr int kSamplesPerAnchor = 4, kSamples = kAnchors * kSamplesPerAnchor;

// What a search keeps from tile to tile. Bounds are held for `padded` rows.
struct Search {
  static constexpr int kBoundWords = 2 * kAnchors + 2;

  Rows z;  // float32 or float64
  int64_t k, padded;
  float* bounds;       // [kBoundWords * padded], laid out as below
  double* distances;   // [rows, k], squared, ascending
  int64_t* neighbors;  // [rows, k]

  // The bracketed terms above, in two layouts so that a tile reads both in order.
  ENGAGE_INLINE float* terms_of_row(int64_t row) const { return bounds + row * kAnchors; }
  ENGAGE_INLINE float* terms_to_anchor(int anchor) const { return bounds + (kAnchors + anchor) * padded; }
  // sqrt(2) |u|
  ENGAGE_INLINE float* lengths() const { return bounds + 2 * kAnchors * padded; }
  ENGAGE_INLINE int32_t* anchors() const { return reinterpret_cast<int32_t*>(lengths() + padded); }
};

// Float16 is for CUDA, and fixed point for x86.
enum class OperandType { kFloat32, kFloat16, kFixed16 };

template <class Operand>
ENGAGE_INLINE Operand as_operand(float value) {
  if constexpr (std::is_same_v<Operand, int16_t>) {
    return int16_t(value * kFixedOne + copysignf(0.5f, value));
  } else {
    return Operand(value);
  }
}

struct KnnSetup {
  Search search;
  OperandType operand_type;
  int64_t operand_width;
  void* operand;             // [padded, operand_width]: residuals of length 1, zero padded
  double* anchor_distances;  // scratch, [rows, kAnchors]

  // Scratch that chooses the anchors among a few sampled rows.
  float* log_gaps;        // [kSamples + 1, kSamples]: between samples, then to each one's nearest anchor
  uint32_t* anchor_rows;  // [kAnchors]

  // Scratch that finds identical rows. `owners` and `earliest` start zeroed.
  int64_t slots;       // a power of two above the number of rows
  uint32_t* owners;    // [slots]: hash table of row + 1
  uint32_t* earliest;  // [rows, k + 1]: (rows - index) of each owner's first copies, descending
  uint32_t* owner_of;  // [rows]

  ENGAGE_INLINE int anchor_count() const { return int(lesser<int64_t>(kAnchors, 1 + search.z.count / 128)); }

  ENGAGE_INLINE int sample_count() const {
    return int(lesser<int64_t>(kSamplesPerAnchor * anchor_count(), search.z.count));
  }

  // One from each equal share of the rows, at an irregular offset so that no period hides a cluster.
  ENGAGE_INLINE uint32_t sample_row(int sample) const {
    const uint32_t share = uint32_t(search.z.count) / sample_count();
    return sample * share + (sample * 0x9E3779B9u >> 4) % share;
  }
};

struct KnnTile {
  Search search;
  Tile tile;
  const float* cosines;  // [tile.rows, tile.columns]
  float cosine_error;
  // Scratch: each line's least bound in each group of kGroup candidates.
  float* row_minima;     // [tile.rows, tile.columns / kGroup]
  float* column_minima;  // [tile.columns, tile.rows / kGroup]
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

template <class T>
ENGAGE_INLINE uint32_t hash_element(T value, uint32_t column) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const Bits bits = same_bits<Bits>(T(value + T(0)));  // adding 0 makes -0 equal to 0
  uint32_t hash = uint32_t(bits) + uint32_t(uint64_t(bits) >> 32) * 0x85EBCA6Bu + column * 0x9E3779B9u;
  hash = (hash ^ hash >> 16) * 0x7FEB352Du;
  hash = (hash ^ hash >> 15) * 0x846CA68Bu;
  return hash ^ hash >> 16;
}

// Files a row with its identical copies, and keeps the k + 1 lowest indices among them.
template <class T, class Team>
ENGAGE_INLINE void file_with_copies(Team team, const KnnSetup& setup, int64_t row) {
  const Rows& z = setup.search.z;
  const auto add = [](uint32_t a, uint32_t b) { return a + b; };
  uint32_t hash = 0;
  for (int64_t c = team.lane(); c < z.width; c += team.kSize) {
    hash += hash_element(z.row<T>(row)[c], uint32_t(c));
  }
  uint32_t owner = 0;
  for (int64_t probe = team.reduce(hash, add);; ++probe) {
    uint32_t* slot = setup.owners + (probe & (setup.slots - 1));
    const uint32_t held = team.reduce(team.lane() == 0 ? atomic_replace(slot, 0, row + 1) : 0u, add);
    owner = held == 0 ? uint32_t(row) : held - 1;
    if (held == 0 || team.squared_distance(z.row<T>(row), z.row<T>(owner), z.width) == 0) break;
  }
  if (team.lane() != 0) return;
  setup.owner_of[row] = owner;
  const int64_t k = setup.search.k;
  uint32_t* earliest = setup.earliest + owner * (k + 1);
  uint32_t carried = uint32_t(z.count - row);
  if (atomic_read(earliest + k) > carried) return;
  for (int64_t place = 0; place <= k && carried != 0; ++place) {
    carried = lesser(carried, atomic_max(earliest + place, carried));
  }
}

// Squared distances outside this range do not fit the float32 bounds. Below it a residual counts as
// zero; above it a row is a candidate for everyone. Both stay exact.
constexpr double kTinyDistance = 1e-36, kHugeDistance = 1e30;

ENGAGE_INLINE bool is_finite_distance(double squared) { return squared < 1e76; }

// For each of the sample_count()^2 pairs.
template <class T, class Team>
ENGAGE_INLINE void measure_samples(Team team, const KnnSetup& setup, int pair) {
  const Rows& z = setup.search.z;
  const int a = pair / setup.sample_count(), b = pair % setup.sample_count();
  if (a > b) return;
  const double distance =
      team.squared_distance(z.row<T>(setup.sample_row(a)), z.row<T>(setup.sample_row(b)), z.width);
  if (team.lane() != 0) return;
  setup.log_gaps[a * kSamples + b] = setup.log_gaps[b * kSamples + a] =
      log2f(float(lesser(distance, kHugeDistance)));
}

// Each anchor in turn is the sample that shortens the others' residuals by the largest product of
// factors, so every tight cluster gets one before any gets a second. Only speed depends on the choice.
template <class Team>
ENGAGE_INLINE void choose_anchors(Team team, const KnnSetup& setup) {
  const int samples = setup.sample_count();
  float* nearest = setup.log_gaps + kSamples * kSamples;
  for (int s = team.lane(); s < samples; s += team.kSize) nearest[s] = 128;  // above every gap
  for (int anchor = 0; anchor < setup.anchor_count(); ++anchor) {
    team.sync();
    Ranked best{kInfinity, 0};
    for (int s = team.lane(); s < samples; s += team.kSize) {
      float gain = nearest[s] / 4;  // a lone sample may stand for a small cluster
      for (int other = 0; other < samples; ++other) {
        const float gap = setup.log_gaps[other * kSamples + s];
        gain += gap > -kInfinity ? greater(nearest[other] - gap, 0.f) : 0.f;  // copies need no anchor
      }
      if (-gain < best.value) best = {-gain, uint32_t(s)};
    }
    best = team.reduce(best, Ranked::Least{});
    team.sync();
    if (team.lane() == 0) setup.anchor_rows[anchor] = setup.sample_row(best.where);
    for (int s = team.lane(); s < samples; s += team.kSize) {
      nearest[s] = lesser(nearest[s], setup.log_gaps[best.where * kSamples + s]);
    }
  }
}

// Then, for each padded row: its anchor and its operand. False if the row is not finite.
template <class T, class Operand, class Team>
ENGAGE_INLINE bool measure_row(Team team, const KnnSetup& setup, int64_t row) {
  const Search& search = setup.search;
  const Rows& z = search.z;
  double nearest = 0;
  int anchor = 0;
  if (row < z.count) {
    for (int a = 0; a < setup.anchor_count(); ++a) {
      const double distance = team.squared_distance(z.row<T>(row), z.row<T>(setup.anchor_rows[a]), z.width);
      if (!is_finite_distance(distance)) return false;
      if (team.lane() == 0) setup.anchor_distances[row * kAnchors + a] = distance;
      if (a == 0 || distance < nearest) nearest = distance, anchor = a;
    }
    file_with_copies<T>(team, setup, row);
  }
  const bool has_residual = nearest > kTinyDistance && nearest <= kHugeDistance;
  Operand* operand = static_cast<Operand*>(setup.operand) + row * setup.operand_width;
  const int64_t filled = has_residual ? z.width : 0;
  if (has_residual) {
    const T *own = z.row<T>(row), *origin = z.row<T>(setup.anchor_rows[anchor]);
    const T scale = T(1 / sqrt(nearest));
    for (int64_t c = team.lane(); c < filled; c += team.kSize) {
      operand[c] = as_operand<Operand>(float((own[c] - origin[c]) * scale));
    }
  }
  for (int64_t c = filled + team.lane(); c < setup.operand_width; c += team.kSize) {
    operand[c] = Operand(0.f);
  }
  if (team.lane() == 0) {
    search.anchors()[row] = anchor;
    search.lengths()[row] = has_residual ? float(sqrt(2 * nearest)) : 0.f;
  }
  return true;
}

// Last, for each padded row: its terms and its empty list. A row with k + 1 earlier copies
// is nobody's neighbour and knows its own, so it leaves the search as the padding does. That keeps
// thousands of duplicates from tying with each other.
template <class Team>
ENGAGE_INLINE void enter_row(Team team, const KnnSetup& setup, int64_t row) {
  const Search& search = setup.search;
  const int64_t rows = search.z.count, k = search.k;
  bool takes_part = row < rows;
  if (row < rows) {
    const uint32_t* earliest = setup.earliest + setup.owner_of[row] * (k + 1);
    takes_part = earliest[k] <= rows - row;
    for (int64_t place = team.lane(); place < k; place += team.kSize) {
      search.distances[row * k + place] = kInfinity;
      search.neighbors[row * k + place] = takes_part ? 0 : rows - earliest[place];
    }
  }
  for (int a = team.lane(); a < kAnchors; a += team.kSize) {
    float term = kInfinity;
    if (takes_part && a < setup.anchor_count()) {
      const int64_t own_anchor = setup.anchor_rows[search.anchors()[row]];
      const double distance = setup.anchor_distances[row * kAnchors + a];
      const double half_gap = setup.anchor_distances[own_anchor * kAnchors + a] / 2;
      // Covers float32 rounding here and in lower_bound, and a residual that was taken as zero.
      const double slack = (distance + half_gap) * 0x1p-20 + kTinyDistance * 0x1p22;
      term = distance > kHugeDistance ? -1e38f : float(distance - half_gap - slack);
    }
    search.terms_of_row(row)[a] = search.terms_to_anchor(a)[row] = term;
  }
}

ENGAGE_INLINE void insert_neighbor(const Search& search, int64_t row, int64_t other, double distance) {
  double* distances = search.distances + row * search.k;
  int64_t* neighbors = search.neighbors + row * search.k;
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

// For so few rows that measuring them costs less than setting up the bounds. `may_win(other)` can rule
// rows out. False if a row is not finite.
template <class T, class Team, class Filter>
ENGAGE_INLINE bool search_directly(Team team, const Search& search, int64_t row, Filter may_win) {
  const Rows& z = search.z;
  for (int64_t place = 0; team.lane() == 0 && place < search.k; ++place) {
    search.distances[row * search.k + place] = kInfinity;
    search.neighbors[row * search.k + place] = 0;
  }
  for (int64_t other = 0; other < z.count; ++other) {
    if (other == row || !may_win(other)) continue;
    const double distance = team.squared_distance(z.row<T>(row), z.row<T>(other), z.width);
    if (!is_finite_distance(distance)) return false;
    if (team.lane() == 0) insert_neighbor(search, row, other, distance);
  }
  return true;
}

// Brings one point's list up to date with its line of the tile. Uses up the line's minima.
template <class T, class Team>
ENGAGE_INLINE void refine_line(Team team, const KnnTile& job, int64_t line) {
  const Search& search = job.search;
  const Tile& tile = job.tile;
  const bool is_row = line < tile.rows;
  const int64_t column = line - tile.rows + tile.first_mirrored();
  const int64_t point = is_row ? tile.row_begin + line : tile.column_begin + column;
  if (point >= search.z.count) return;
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
    for (int group = team.lane(); group < groups; group += team.kSize) {
      if (minima[group] < best.value) best = {minima[group], uint32_t(group)};
    }
    best = team.reduce(best, Ranked::Least{});
    if (best.value == kInfinity || best.value > search.distances[(point + 1) * search.k - 1]) return;

    const int64_t first = int64_t(best.where) * kGroup;
    // No distance rules out a bound below zero, so those need not wait for a turn each. A tight cluster
    // far from every anchor has no others.
    const float limit = greater(best.value, 0.f);
    Ranked next{kInfinity, 0};  // where: one bit for each candidate whose turn it is
    for (int entry = team.lane(); entry < kGroup; entry += team.kSize) {
      const int64_t other = first_other + first + entry;
      const float bound = lower_bound(own_terms[search.anchors()[other]] + other_terms[other],
                                      length * search.lengths()[other],
                                      cosines[(first + entry) * cosine_stride], job.cosine_error);
      next.where |= uint32_t((bound >= best.value) & (bound <= limit)) << entry;
      next.value = lesser(next.value, bound > limit ? bound : kInfinity);
    }
    next = team.reduce(
        next, [](Ranked a, Ranked b) { return Ranked{lesser(a.value, b.value), a.where | b.where}; });
    team.sync();
    if (team.lane() == 0) minima[best.where] = next.value;
    for (uint32_t turn = next.where; turn != 0; turn &= turn - 1) {
      const int64_t other = first_other + first + team.lowest_bit(turn);
      if (other == point) continue;
      const double distance =
          team.squared_distance(search.z.row<T>(point), search.z.row<T>(other), search.z.width);
      if (team.lane() == 0) insert_neighbor(search, point, other, distance);
    }
    team.sync();
  }
}

}  // namespace engage
