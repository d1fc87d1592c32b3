// Torch's thread pool.
#pragma once

#include <torch/csrc/stable/ops.h>

#include "core/portable.h"
#include "cpu/stalls.h"

namespace engage::cpu {

// Calls body(begin, end) on ranges of [0, count), with `cost` roughly the cycles that one item
// takes. The body must not throw: the stable ABI would drop the message.
template <class Body>
void parallel(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kCyclesWorthAThread = 1 << 14, kCyclesWorthACall = 1 << 20, kCyclesWorthAStall = 1 << 25;
  if (count <= 0) return;
  cost = greater<int64_t>(cost, 1);
  const int64_t grain = ceil_div(kCyclesWorthAThread, cost);
  // Not inlined, so that there is one copy of the body, and it rounds the same on every route.
  const auto run = [&](int64_t begin, int64_t end) __attribute__((noinline)) { body(begin, end); };
  if (count <= grain) return run(0, count);
  const int64_t start = nanoseconds(CLOCK_MONOTONIC);
  if (count <= kCyclesWorthAStall / cost && stalls.pool_rests(start)) return run(0, count);
  // A thread's own clock takes a system call. A short loop is seldom interrupted, and does without.
  const clockid_t clock = count <= kCyclesWorthACall / cost ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
  std::atomic<int64_t> worked = 0;
  torch::stable::parallel_for(0, count, grain, [&](int64_t begin, int64_t end) {
    const int64_t before = nanoseconds(clock);
    run(begin, end);
    worked.fetch_add(nanoseconds(clock) - before, std::memory_order_relaxed);
  });
  const int64_t now = nanoseconds(CLOCK_MONOTONIC);
  stalls.observe(worked - (now - start), now);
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
