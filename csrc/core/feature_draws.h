// The draws of Equation 9 at chosen elements, for features that are stored sparsely.
#pragma once

#include "core/keep_rule.h"
#include "core/philox.h"

namespace engage {

struct FeatureDraws {
  int64_t count;
  const int64_t* positions;  // flat indices into the dense matrix
  const float* probabilities;
  const int64_t* seed;
  uint8_t* drawn;

  ENGAGE_INLINE void draw(int64_t item) const {
    const uint64_t position = positions[item], counter = position / 4;
    const auto bits = draw_words(*seed, Draws::kFeatures, uint32_t(counter), uint32_t(counter >> 32));
    drawn[item] = bernoulli(bits.word[position % 4], probabilities[item]);
  }
};

}  // namespace engage
