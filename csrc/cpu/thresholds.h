// From importances to thresholds, the same way at any thread count.
#pragma once

#include <vector>

#include "core/augment.h"
#include "core/keep_rule.h"

namespace engage::cpu {

Moments moments_of(const float* values, int64_t count);

class Statistics {
 public:
  // For `count` values in batches of kBatch.
  Statistics(const Graphs& graphs, const Cutoff& cutoff, int64_t count);

  // Adds the batch that begins at `first`, from any thread. Value i belongs to the graph of node
  // owners[i].
  void add(int64_t first, int count, const float* values, const uint32_t* owners);

  Thresholds thresholds() const;

 private:
  const Graphs& graphs_;
  const Cutoff& cutoff_;
  std::vector<Moments> batches_;  // for a shared threshold
};

}  // namespace engage::cpu
