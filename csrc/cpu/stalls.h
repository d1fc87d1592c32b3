// Notices when the thread pool costs more than it gains.
//
// Torch's threads spin while they wait for each other. If another process takes a core, two of them
// share one, and every parallel loop then lasts a time slice or two, however little it does.
#pragma once

#include <time.h>

#include <atomic>

#include "core/portable.h"

namespace engage::cpu {

inline int64_t nanoseconds(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return int64_t(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

// One for the process. Callers may race, which only loses an observation.
class Stalls {
 public:
  bool pool_rests(int64_t now) const { return now < rests_until_.load(std::memory_order_relaxed); }

  // `gain` is the processor time of a parallel loop, less the time that it took.
  void observe(int64_t gain, int64_t now) {
    const int64_t balance = lesser(balance_.load(std::memory_order_relaxed) + gain, kMostCredit);
    const bool stalled = balance < -kLeastLoss;
    balance_.store(stalled ? 0 : balance, std::memory_order_relaxed);
    if (stalled) rests_until_.store(now + kRest * lesser(-balance, kMostLoss), std::memory_order_relaxed);
  }

 private:
  // Earlier gains pay for a rare delay. Beyond that the pool rests kRest times as long as it lost, so
  // trying it again costs a small share of the time.
  static constexpr int64_t kMostCredit = 10'000'000, kLeastLoss = 2'000'000, kMostLoss = 10'000'000;
  static constexpr int64_t kRest = 16;

  std::atomic<int64_t> balance_ = 0, rests_until_ = 0;
};

inline Stalls stalls;

}  // namespace engage::cpu
