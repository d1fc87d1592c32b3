// The linear part of Equation 1: what happens to each point before and after the tiles. An anchor's
// loss is softplus(margin), its margin being the log of its sum over negatives less its positive logit.
// `Team` is as in knn.h.
#pragma once

#include "core/info_nce.h"

namespace engage {

// Lifts values of at most 2 to the top of float16's range, away from its subnormals.
constexpr double kLift = 0x1p14;

// The points' mean is summed in at most this many runs, whatever the number of threads.
constexpr int kMeanRuns = 256;

// What the three steps share. T is `type`, float32 or float64.
struct InfoNceState {
  Real type;
  Points points;
  int64_t width, unit_width, sum_width;
  void* unit;       // [padded, unit_width]: the rows at length 1, and zeros
  void* per_point;  // [kPerPoint, padded]
  void* summary;    // [kCentre + width]
  void* sums;       // [padded, sum_width]: weights times values. The last column sums the weights.
  // For the Triton kernels, [slot_count, padded]: parts of each point's sum over negatives; on the precise
  // route, their log2.
  float* slots;
  int64_t slot_count;
};

struct InfoNcePrepare : InfoNceState {
  Rows views[2];
  double temperature;
  const void* learned_temperature;  // if not null, instead of that
  double precise_below;             // a temperature
  // [padded, value_width], or null. With slots they are float16, and end in what float16 rounded away.
  void* values;
  int64_t value_width;
  void* run_sums;  // scratch, [runs(), width]

  ENGAGE_INLINE int64_t run_length() const {
    return greater<int64_t>(ceil_div(points.padded(), kMeanRuns), 32);
  }
  ENGAGE_INLINE int64_t runs() const { return ceil_div(points.padded(), run_length()); }

  template <class T>
  ENGAGE_INLINE double chosen_temperature() const {
    return learned_temperature ? *static_cast<const T*>(learned_temperature) : temperature;
  }
};

// 1e-6 as a float32 is a little less.
ENGAGE_INLINE bool is_temperature(double value) { return value >= 1e-6f && value < kInfinity; }

struct LossTotal {
  double sum, largest_margin;

  ENGAGE_INLINE static LossTotal none() { return {0, kExcluded}; }

  ENGAGE_INLINE void merge(const LossTotal& other) {
    sum += other.sum;
    largest_margin = greater(largest_margin, other.largest_margin);
  }
};

struct InfoNceMargins : InfoNceState {
  void* loss;
  LossTotal* partials;  // scratch, [kMaxBlocks]
};

struct InfoNceGradient : InfoNceState {
  const void* upstream;
  Real stored_type;
  void* gradients[2];          // [pairs, width], of stored_type
  void* drafts[2];             // the same of T; may be the same memory
  void* temperature_gradient;  // or null
  LossTotal* partials;         // scratch, [kMaxBlocks]
};

template <class T>
struct PairArrays {
  const InfoNceState& job;

  ENGAGE_INLINE T* unit(int64_t point) const { return static_cast<T*>(job.unit) + point * job.unit_width; }
  ENGAGE_INLINE T* sums(int64_t point) const { return static_cast<T*>(job.sums) + point * job.sum_width; }
  ENGAGE_INLINE T& summary(int entry) const { return static_cast<T*>(job.summary)[entry]; }
  ENGAGE_INLINE T& at(PerPoint row, int64_t point) const {
    return static_cast<T*>(job.per_point)[row * job.points.padded() + point];
  }
  ENGAGE_INLINE T margin(int64_t point) const { return at(kLogSum, point) - at(kPositive, point); }

  ENGAGE_INLINE static T softplus(T x) { return greater(x, T(0)) + std::log1p(std::exp(-std::fabs(x))); }

  // Weights are taken relative to the largest share that negatives have of any softmax. When the
  // pairs are well separated all shares are tiny, and would vanish in float16.
  ENGAGE_INLINE static T log_scale(T largest_margin) {
    return -softplus(-largest_margin) - T(std::log(kLift));
  }

  ENGAGE_INLINE T scaled_share(int64_t point) const {
    return job.points.is_anchor(point) ? std::exp(-softplus(-margin(point)) - summary(kLogScale)) : T(0);
  }
};

// Writes the row at length 1, and returns 1 / length. A zero row has no direction: its cosines and its
// gradient are 0. `row` may be `unit`.
template <class T, class Team>
ENGAGE_INLINE double normalize_row(Team team, const T* row, T* unit, int64_t width) {
  double squared = team.dot(row, row, width);
  T largest = 1;
  if (squared < 1e-70 || squared > 1e70) {  // the squares, or the inverse, may have left their range
    largest = 0;
    for (int64_t c = team.lane(); c < width; c += team.kSize) largest = greater(largest, std::fabs(row[c]));
    largest = team.reduce(largest, [](T a, T b) { return greater(a, b); });
    for (int64_t c = team.lane(); c < width; c += team.kSize) unit[c] = largest == 0 ? 0 : row[c] / largest;
    if (largest == 0) return 0;
    row = unit;
    squared = team.dot(row, row, width);
  }
  const double inverse = 1 / sqrt(squared);
  for (int64_t c = team.lane(); c < width; c += team.kSize) unit[c] = row[c] * T(inverse);
  return inverse / largest;
}

// For each of the `half` pairs. In all these steps, a lane reads only the columns that it wrote.
template <class T, class Stored, class Team>
ENGAGE_INLINE void normalize_pair(Team team, const InfoNcePrepare& job, int64_t pair, T inverse_temperature) {
  const PairArrays<T> arrays{job};
  const int64_t width = pair < job.points.pairs ? job.width : 0, twin = job.points.half + pair;
  ENGAGE_UNROLL
  for (int view = 0; view < 2; ++view) {
    const int64_t point = view == 0 ? pair : twin;
    T* unit = arrays.unit(point);
    double inverse = 0;
    if (width > 0) {
      const Stored* row = job.views[view].row<Stored>(pair);
      if constexpr (std::is_same_v<T, Stored>) {
        inverse = normalize_row(team, row, unit, width);
      } else {
        for (int64_t c = team.lane(); c < width; c += team.kSize) unit[c] = T(row[c]);
        inverse = normalize_row(team, unit, unit, width);
      }
    }
    for (int64_t c = width + team.lane(); c < job.unit_width; c += team.kSize) unit[c] = 0;
    if (team.lane() == 0)
      arrays.at(kInverseLength, point) = T(inverse), arrays.at(kLogSum, point) = kExcluded;
  }
  const double cosine = width > 0 ? team.dot(arrays.unit(pair), arrays.unit(twin), width) : 0;
  if (team.lane() == 0)
    arrays.at(kPositive, pair) = arrays.at(kPositive, twin) = T(cosine * inverse_temperature);
}

// Only differences between rows reach the gradient. Taking the mean out keeps them accurate when the
// embeddings have nearly collapsed; a column of ones then sums the weights.
template <class T, class Team>
ENGAGE_INLINE void centre_point(Team team, const InfoNcePrepare& job, int64_t point) {
  const PairArrays<T> arrays{job};
  const int64_t width = job.points.is_real(point) ? job.width : 0;
  const T *unit = arrays.unit(point), *centre = &arrays.summary(kCentre);
  T* values = static_cast<T*>(job.values) + point * job.value_width;
  for (int64_t c = team.lane(); c < width; c += team.kSize) values[c] = (unit[c] - centre[c]) * T(kLift);
  for (int64_t c = width + team.lane(); c < job.sum_width; c += team.kSize)
    values[c] = c == job.sum_width - 1;
}

template <class T>
ENGAGE_INLINE LossTotal loss_of_point(const InfoNceState& job, int64_t point) {
  if (!job.points.is_anchor(point)) return LossTotal::none();
  const T margin = PairArrays<T>{job}.margin(point);
  return {PairArrays<T>::softplus(margin), margin};
}

// Once, with the total of all points.
template <class T>
ENGAGE_INLINE void publish_loss(const InfoNceMargins& job, const LossTotal& total) {
  *static_cast<T*>(job.loss) = T(total.sum / (2 * job.points.pairs));
  PairArrays<T>{job}.summary(kLogScale) = PairArrays<T>::log_scale(T(total.largest_margin));
}

// A point that is no anchor has no softmax, so its own part of every weight is 0.
template <class T>
ENGAGE_INLINE T offset_of_point(const InfoNceState& job, int64_t point, T log_scale) {
  const PairArrays<T> arrays{job};
  if (!job.points.is_anchor(point)) return -kExcluded;
  return arrays.at(kPositive, point) + arrays.softplus(arrays.margin(point)) + log_scale;
}

// Negatives push a row away and its twin pulls it closer; the part along the row itself is lost in
// the normalisation. For each real point. Returns its part of the temperature's gradient, if that is wanted.
template <class T, class Stored, class Team>
ENGAGE_INLINE double gradient_of_point(Team team, const InfoNceGradient& job, int view, int64_t pair) {
  const PairArrays<T> arrays{job};
  const int64_t width = job.width, point = view * job.points.half + pair, twin = job.points.twin_of(point);
  const T *own = arrays.unit(point), *other = arrays.unit(twin), *sums = arrays.sums(point);
  const T* centre = &arrays.summary(kCentre);
  const T push = sums[job.sum_width - 1] * T(kLift);
  const T pull = (arrays.scaled_share(point) + arrays.scaled_share(twin)) * T(kLift);
  T* draft = static_cast<T*>(view == 0 ? job.drafts[0] : job.drafts[1]) + pair * width;
  for (int64_t c = team.lane(); c < width; c += team.kSize) {
    draft[c] = sums[c] - push * (own[c] - centre[c]) - pull * (other[c] - own[c]);
  }
  const double along = team.dot(draft, own, width), inverse_length = arrays.at(kInverseLength, point);
  const double inverse_temperature = arrays.summary(kInverseTemperature);
  const double scale = exp(double(arrays.summary(kLogScale))) * inverse_temperature /
                       (2 * kLift * job.points.pairs) * *static_cast<const T*>(job.upstream);
  // Warming is the same as shortening all rows. The drafts sum to 0, and so do all push - pull, so the
  // centre's part can go, and with it the rounding that would swamp a collapsed batch.
  double shortening = 0;
  if (job.temperature_gradient) {
    shortening = along - team.dot(draft, centre, width) - (inverse_length == 0 ? push - pull : 0);
  }
  Stored* gradient = static_cast<Stored*>(view == 0 ? job.gradients[0] : job.gradients[1]) + pair * width;
  const double row_scale = scale * inverse_length;
  for (int64_t c = team.lane(); c < width; c += team.kSize) {
    gradient[c] = Stored(T((draft[c] - T(along) * own[c]) * row_scale));
  }
  return -shortening * scale * inverse_temperature / 2;
}

}  // namespace engage
