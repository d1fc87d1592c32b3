// The denominator of a softmax.
#pragma once

#include "core/portable.h"

namespace engage {

// log(sum * exp(peak)), held in two parts so that it neither overflows nor underflows.
template <class T>
struct LogSum {
  T peak, sum;

  ENGAGE_INLINE void merge(const LogSum& other) {
    const T top = greater(peak, other.peak);
    sum = sum * std::exp(peak - top) + other.sum * std::exp(other.peak - top);
    peak = top;
  }

  ENGAGE_INLINE T value() const { return peak + std::log(sum); }

  ENGAGE_INLINE void add_to(T& total) const {
    LogSum both{total, 1};
    both.merge(*this);
    total = both.value();
  }
};

}  // namespace engage
