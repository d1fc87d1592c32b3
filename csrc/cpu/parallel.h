// Torch's thread pool.
#pragma once

#include <torch/csrc/stable/ops.h>

#include "core/portable.h"

namespace engage::cpu {

// Calls body(begin, end) on ranges of [0, count), with `cost` roughly the cycles that one item
// takes. The body must not throw: the stable ABI would drop the message.
template <class Body>
void parallel(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kCyclesWorthAThread = 16384;
  const int64_t grain = ceil_div(kCyclesWorthAThread, greater<int64_t>(cost, 1));
  if (count > 0) torch::stable::parallel_for(0, count, grain, body);
}

// Work that is cut at multiples of this is summed the same way at any thread count. A few arrays
// of this length fit the first-level cache.
constexpr int kBatch = 1024;

// Calls body(first, length) for each batch of [0, count), in parallel.
template <class Body>
void for_each_batch(int64_t count, int64_t cost, const Body& body) {
  parallel(ceil_div(count, kBatch), cost * kBatch, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kBatch; first < end * kBatch; first += kBatch) {
      body(first, int(lesser<int64_t>(kBatch, count - first)));
    }
  });
}

}  // namespace engage::cpu
