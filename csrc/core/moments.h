// Mean and standard deviation of importances, and the threshold that they give.
#pragma once

#include "core/portable.h"

namespace engage {

struct Moments {
  double count, sum, squares;
  float least, most;

  ENGAGE_INLINE static Moments none() { return {0, 0, 0, kInfinity, -kInfinity}; }

  ENGAGE_INLINE void merge(const Moments& other) {
    count += other.count;
    sum += other.sum;
    squares += other.squares;
    least = lesser(least, other.least);
    most = greater(most, other.most);
  }

  ENGAGE_INLINE void add(float value) { merge({1, value, double(value) * value, value, value}); }

  // mean + lambda * std
  ENGAGE_INLINE float threshold(double lambda) const {
    if (lambda - lambda != 0) return float(lambda);  // infinite, even when the std is 0
    if (least >= most) return least;                 // equal values: no rounding may protect them
    const double mean = sum / count;
    return float(mean + lambda * sqrt(greater(squares / count - mean * mean, 0.)));
  }

  // Min-max rescaling of one of the values.
  ENGAGE_INLINE float rescale(float value) const {
    return least == most ? 0.5f : (value - least) / (most - least);
  }
};

// A fixed-point total in base 2^32, down to 2^-160. Each digit has 32 spare bits for carries, so
// adding is one integer atomic per digit, and the total does not depend on the order of arrival.
struct FixedPointSum {
  static constexpr int kDigits = 6;
  unsigned long long digits[kDigits];

  ENGAGE_INLINE void add(double value) {
    for (int place = 0; place < kDigits && value > 0; ++place) {
      const auto digit = static_cast<unsigned long long>(value);
      if (digit != 0) atomic_add(&digits[place], digit);
      value = (value - double(digit)) * 0x1p32;
    }
  }

  ENGAGE_INLINE double value() const {
    double total = 0;
    for (int place = kDigits - 1; place >= 0; --place) total = total * 0x1p-32 + double(digits[place]);
    return total;
  }
};

// Moments of scores that many threads add to, in any order. All zero bytes is the empty state.
struct SharedMoments {
  FixedPointSum sum, squares;
  unsigned long long count;
  uint32_t inverted_least, most;  // non-negative floats order like their bits

  ENGAGE_OUTLINE void merge(Moments part) {
    if (part.count == 0) return;
    atomic_add(&count, static_cast<unsigned long long>(part.count));
    sum.add(part.sum);
    squares.add(part.squares);
    atomic_max(&inverted_least, ~same_bits<uint32_t>(fabsf(part.least)));  // fabsf: -0 is a score
    atomic_max(&most, same_bits<uint32_t>(fabsf(part.most)));
  }

  ENGAGE_OUTLINE float threshold(double lambda) const {
    if (count == 0) return kInfinity;
    return Moments{double(count), sum.value(), squares.value(), same_bits<float>(~inverted_least),
                   same_bits<float>(most)}
        .threshold(lambda);
  }
};

}  // namespace engage
