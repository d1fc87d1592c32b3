// The linear part of Equation 1: what happens to each positive pair before and after the tiles.
// An anchor's loss is softplus(margin), its margin being the log of its sum over negatives less its
// positive logit. `Team` is as in knn.h.
#pragma once

#include "core/info_nce.h"

namespace engage {

enum class PairStep { kNormalize, kCentre, kGradient };

// Lifts values of at most 2 to the top of float16's range, away from its subnormals.
constexpr double kLift = 0x1p14;

// Arrays are of `type` unless noted, and have `padded` rows, which are zero past the pairs.
struct InfoNcePairs {
  PairStep step;
  Real type;  // float32 or float64
  int64_t pairs, width, padded, unit_width;
  double inverse_temperature;
  void* unit;       // [padded, unit_width]: the rows at length 1
  void* per_point;  // [3, padded]: log of the sum over negatives, positive logit, 1 / length

  Rows views[2];  // kNormalize

  // kCentre and kGradient
  const void *total, *largest_margin;  // the sum of the unit rows, and a scalar
  int64_t value_width;
  void* sums;  // [padded, value_width]: weights times values

  // kCentre
  Real value_type;
  void* values;   // [padded, value_width], of value_type
  void* offsets;  // [padded]

  void* gradient;  // kGradient: [2, pairs, width]
};

template <class T>
struct PairArrays {
  const InfoNcePairs& job;

  ENGAGE_INLINE T* unit(int64_t point) const { return static_cast<T*>(job.unit) + point * job.unit_width; }
  ENGAGE_INLINE T* sums(int64_t point) const { return static_cast<T*>(job.sums) + point * job.value_width; }
  ENGAGE_INLINE T& log_sum(int64_t point) const { return static_cast<T*>(job.per_point)[point]; }
  ENGAGE_INLINE T& positive(int64_t point) const { return log_sum(job.padded + point); }
  ENGAGE_INLINE T& inverse_length(int64_t point) const { return log_sum(2 * job.padded + point); }
  ENGAGE_INLINE T margin(int64_t point) const { return log_sum(point) - positive(point); }

  ENGAGE_INLINE static T softplus(T x) { return greater(x, T(0)) + std::log1p(std::exp(-std::fabs(x))); }

  // Weights are taken relative to the largest share that negatives have of any softmax. When the
  // pairs are well separated all shares are tiny, and would vanish in float16.
  ENGAGE_INLINE T log_scale() const {
    return -softplus(-*static_cast<const T*>(job.largest_margin)) - T(std::log(kLift));
  }
  ENGAGE_INLINE T scaled_share(int64_t point) const {
    return std::exp(-softplus(-margin(point)) - log_scale());
  }
};

template <class T, class Team>
ENGAGE_INLINE void normalize_pair(Team team, const InfoNcePairs& job, int64_t pair) {
  const PairArrays<T> arrays{job};
  const int64_t width = pair < job.pairs ? job.width : 0;
  const T* rows[2] = {job.views[0].row<T>(width ? pair : 0), job.views[1].row<T>(width ? pair : 0)};
  double positive = team.dot(rows[0], rows[1], width) * job.inverse_temperature;
  ENGAGE_UNROLL
  for (int view = 0; view < 2; ++view) {
    // A zero row has no direction: its cosines and its gradient are 0.
    const double squared = team.dot(rows[view], rows[view], width);
    const double inverse = squared < 1e-74 ? 0 : 1 / sqrt(squared);
    positive *= inverse;
    T* unit = arrays.unit(2 * pair + view);
    for (int64_t c = team.lane(); c < width; c += team.kSize) unit[c] = rows[view][c] * T(inverse);
    for (int64_t c = width + team.lane(); c < job.unit_width; c += team.kSize) unit[c] = 0;
    if (team.lane() == 0) arrays.inverse_length(2 * pair + view) = T(inverse);
  }
  for (int view = team.lane(); view < 2; view += team.kSize) {
    arrays.positive(2 * pair + view) = T(positive);
    arrays.log_sum(2 * pair + view) = kExcluded;
  }
}

// Only differences between rows reach the gradient. Taking the mean out keeps them accurate when the
// embeddings have nearly collapsed; a column of ones then sums the weights.
template <class T, class Value, class Team>
ENGAGE_INLINE void centre_point(Team team, const InfoNcePairs& job, int64_t point) {
  const PairArrays<T> arrays{job};
  const bool is_real = point < 2 * job.pairs;
  const int64_t width = is_real ? job.width : 0;
  const T *unit = arrays.unit(point), *total = static_cast<const T*>(job.total);
  const T share = T(0.5) / job.pairs;
  Value* values = static_cast<Value*>(job.values) + point * job.value_width;
  T* sums = arrays.sums(point);
  for (int64_t c = team.lane(); c < width; c += team.kSize)
    values[c] = Value((unit[c] - total[c] * share) * T(kLift));
  for (int64_t c = width + team.lane(); c < job.value_width; c += team.kSize) {
    values[c] = Value(is_real && c == width ? 1.f : 0.f);
  }
  for (int64_t c = team.lane(), end = job.value_width; c < end; c += team.kSize) sums[c] = 0;
  if (team.lane() != 0) return;
  static_cast<T*>(job.offsets)[point] =
      is_real ? arrays.positive(point) + arrays.softplus(arrays.margin(point)) + arrays.log_scale() : 0;
}

// Negatives push a row away and its twin pulls it closer; the part along the row itself is lost in
// the normalisation.
template <class T, class Team>
ENGAGE_INLINE void gradient_of_point(Team team, const InfoNcePairs& job, int64_t point) {
  const PairArrays<T> arrays{job};
  const int64_t width = job.width;
  const T *own = arrays.unit(point), *twin = arrays.unit(point ^ 1), *sums = arrays.sums(point);
  const T* total = static_cast<const T*>(job.total);
  const T share = T(0.5) / job.pairs;
  const T push = sums[width] * T(kLift);
  const T pull = (arrays.scaled_share(point) + arrays.scaled_share(point ^ 1)) * T(kLift);
  T* gradient = static_cast<T*>(job.gradient) + (point % 2 * job.pairs + point / 2) * width;
  for (int64_t c = team.lane(); c < width; c += team.kSize) {
    gradient[c] = sums[c] - push * (own[c] - total[c] * share) - pull * (twin[c] - own[c]);
  }
  team.sync();
  const T along = T(team.dot(gradient, own, width));
  team.sync();
  const double scale = exp(double(arrays.log_scale())) * arrays.inverse_length(point) *
                       job.inverse_temperature / (2 * kLift * job.pairs);
  for (int64_t c = team.lane(); c < width; c += team.kSize)
    gradient[c] = T((gradient[c] - along * own[c]) * scale);
}

// For each of the padded / 2 pairs.
template <class T, class Value, class Team>
ENGAGE_INLINE void step_pair(Team team, const InfoNcePairs& job, int64_t pair) {
  if (job.step == PairStep::kNormalize) return normalize_pair<T>(team, job, pair);
  for (int64_t point = 2 * pair; point < 2 * pair + 2; ++point) {
    if (job.step == PairStep::kCentre) {
      centre_point<T, Value>(team, job, point);
    } else if (pair < job.pairs) {
      gradient_of_point<T>(team, job, point);
    }
  }
}

}  // namespace engage
