// What the bounds of knn.h need before the first tile: anchors, residuals, and which rows are copies.
#pragma once

#include "core/fixed_product.h"
#include "core/knn.h"

namespace engage {

constexpr int kSamplesPerAnchor = 4, kSamples = kAnchors * kSamplesPerAnchor;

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
  double* anchor_distances;  // scratch, [padded, kAnchors]

  // Scratch that chooses the anchors among a few sampled rows.
  float* log_gaps;        // [kSamples + 1, kSamples]: between samples, then to each one's nearest anchor
  uint32_t* anchor_rows;  // [kAnchors]

  // Scratch that finds identical rows of the base. It is one array, which the back end zeroes.
  int64_t slots;       // a power of two above the number of rows
  uint32_t* owners;    // [slots]: hash table of row + 1
  uint32_t* earliest;  // [rows, k + 1]: (rows - index) of each owner's first copies, descending
  uint32_t* owner_of;  // [rows]

  ENGAGE_INLINE int64_t table_words() const { return slots + search.base.count * (search.k + 2); }

  // Each anchor costs as much as one more query and one more candidate.
  ENGAGE_INLINE int most_anchors() const {
    return int(lesser<int64_t>(kAnchors, 1 + lesser(search.z.count, search.base.count) / 128));
  }

  ENGAGE_INLINE int sample_count() const {
    return int(lesser<int64_t>(kSamplesPerAnchor * most_anchors(), search.base.count));
  }

  // One from each equal share of the rows, at an irregular offset so that no period hides a cluster.
  ENGAGE_INLINE uint32_t sample_row(int sample) const {
    const uint32_t share = uint32_t(search.base.count) / sample_count();
    return sample * share + (sample * 0x9E3779B9u >> 4) % share;
  }
};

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
  const Rows& z = setup.search.base;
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
    if (held == 0 || distance_key(team, z.row<T>(row), z.row<T>(owner), z.width) == kNoDistance<T>) break;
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

// For each of the sample_count()^2 pairs.
template <class T, class Team>
ENGAGE_INLINE void measure_samples(Team team, const KnnSetup& setup, int pair) {
  const Rows& z = setup.search.base;
  const int a = pair / setup.sample_count(), b = pair % setup.sample_count();
  if (a > b) return;
  const double distance =
      team.squared_distance(z.row<T>(setup.sample_row(a)), z.row<T>(setup.sample_row(b)), z.width);
  if (team.lane() != 0) return;
  setup.log_gaps[a * kSamples + b] = setup.log_gaps[b * kSamples + a] =
      log2f(float(lesser(distance, kHugeDistance)));
}

// Whether two different samples are four times closer to each other than to their anchors.
template <class Team>
ENGAGE_INLINE bool has_tight_cluster(Team team, const KnnSetup& setup, const float* nearest) {
  uint32_t found = 0;
  for (int s = team.lane(); s < setup.sample_count(); s += team.kSize) {
    for (int other = 0; other < setup.sample_count(); ++other) {
      const float gap = setup.log_gaps[other * kSamples + s];
      found |= (gap > -kInfinity) & (gap + 4 < lesser(nearest[s], nearest[other]));
    }
  }
  return team.reduce(found, [](uint32_t a, uint32_t b) { return a | b; });
}

// Each anchor in turn is the sample that shortens the others' residuals by the largest product of
// factors, so every tight cluster gets one before any gets a second. Only speed depends on the choice.
template <class Team>
ENGAGE_INLINE void choose_anchors(Team team, const KnnSetup& setup) {
  const int samples = setup.sample_count();
  float* nearest = setup.log_gaps + kSamples * kSamples;
  for (int s = team.lane(); s < samples; s += team.kSize) nearest[s] = 128;  // above every gap
  if (team.lane() == 0) setup.search.anchor_count() = setup.most_anchors();
  for (int anchor = 0; anchor < setup.most_anchors(); ++anchor) {
    team.sync();
    // On a GPU, every further anchor costs arithmetic for every pair of points.
    if (anchor == 1 && setup.operand_type == OperandType::kFloat16 &&
        !has_tight_cluster(team, setup, nearest)) {
      if (team.lane() == 0) setup.search.anchor_count() = 1;
      return;
    }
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
  const Rows& z = search.base;
  double nearest = 0;
  int anchor = 0;
  if (search.is_candidate(row) || search.is_query(row)) {
    for (int a = 0, count = search.anchor_count(); a < count; ++a) {
      const double distance =
          team.squared_distance(search.row<T>(row), z.row<T>(setup.anchor_rows[a]), z.width);
      if (!is_finite_distance(distance)) return false;
      if (team.lane() == 0) setup.anchor_distances[row * kAnchors + a] = distance;
      if (a == 0 || distance < nearest) nearest = distance, anchor = a;
    }
  }
  if (search.is_candidate(row)) file_with_copies<T>(team, setup, row);
  const bool has_residual = nearest > kTinyDistance && nearest <= kHugeDistance;
  Operand* operand = static_cast<Operand*>(setup.operand) + row * setup.operand_width;
  const int64_t filled = has_residual ? z.width : 0;
  if (has_residual) {
    const T *own = search.row<T>(row), *origin = z.row<T>(setup.anchor_rows[anchor]);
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
  const int64_t rows = search.base.count, k = search.k;
  const uint32_t* earliest =
      search.is_candidate(row) ? setup.earliest + setup.owner_of[row] * (k + 1) : nullptr;
  const bool takes_part = earliest ? earliest[k] <= rows - row : search.is_query(row);
  for (int64_t place = team.lane(); search.is_query(row) && place < k; place += team.kSize) {
    search.distances_of(row)[place] = kInfinity;
    search.neighbors_of(row)[place] = takes_part ? 0 : rows - earliest[place];
  }
  for (int a = team.lane(); a < kAnchors; a += team.kSize) {
    float term = kAbsent;
    if (takes_part && a < search.anchor_count()) {
      const int64_t own_anchor = setup.anchor_rows[search.anchors()[row]];
      const double distance = setup.anchor_distances[row * kAnchors + a];
      const double half_gap = setup.anchor_distances[own_anchor * kAnchors + a] / 2;
      // Covers float32 rounding here and in lower_bound, and a residual that was taken as zero.
      const double slack = (distance + half_gap) * 0x1p-20 + kTinyDistance * 0x1p22;
      term = distance > kHugeDistance ? -1e37f : float(distance - half_gap - slack);
    }
    search.terms_of_row(row)[a] = search.terms_to_anchor(a)[row] = term;
  }
}

}  // namespace engage
