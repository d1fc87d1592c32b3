// One description for every augmentation op: an op is the stages that it switches on. That is why
// guided_views equals the three separate ops.
#pragma once

#include "core/arrays.h"
#include "core/moments.h"
#include "core/philox.h"
#include "core/sam_scores.h"

namespace engage {

// The most blocks that a grid-wide reduction may use.
constexpr int kMaxBlocks = 1024;

struct ScoreStage {
  bool pool, score;  // graph-level scores need both
  Rows z;
  Indices neighbors;
  Pooling pooling;
  float* scores;
};

// Where a stage's threshold comes from. The two arrays are scratch for thresholds per graph.
struct Cutoff {
  double lambda;
  SharedMoments* per_graph;
  float* per_node;
};

struct EdgeStage {
  bool enabled, undirected;
  Indices edge_index;
  Cutoff cutoff;
  uint8_t *mask1, *mask2;
};

// Writes input1 under view 1's mask and input2 under view 2's; null inputs are all True. Masking
// only copies or zeroes, so an element's size is all that matters of its dtype.
struct FeatureStage {
  bool enabled;
  int element_bytes;
  int64_t width;
  const void *input1, *input2;
  Cutoff cutoff;
  void *output1, *output2;
};

struct Augment {
  int64_t nodes;
  Graphs graphs;
  const float* scores;
  Seed seed;
  Moments* partials;  // scratch, [3, kMaxBlocks]
  ScoreStage scoring;
  EdgeStage edges;
  FeatureStage features;
};

// Calls visit(E{}) with the unsigned integer type E of that size.
template <class Visit>
ENGAGE_INLINE void with_element_type(int bytes, Visit visit) {
  switch (bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

}  // namespace engage
