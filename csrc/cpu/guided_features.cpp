// Feature masks and masked features. The matrix is one flat array, so any width vectorises.
#include <algorithm>
#include <numeric>

#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "cpu/stages.h"
#include "cpu/thresholds.h"

namespace engage::cpu {
namespace {

// Stands in for the score of a protected node.
constexpr float kProtected = 2.f;

// Spreads each node's score over its elements. False if they are all protected.
bool spread_scores(const Augment& job, const Thresholds thresholds, int64_t first, int count,
                   float* chances) {
  const int64_t width = job.features.width, first_node = first / width;
  const int nodes = int((first + count - 1) / width - first_node) + 1;
  alignas(64) float storage[kBatch];
  float* of_nodes = width == 1 ? chances : storage;
  int exposed = 0;
  for (int i = 0; i < nodes; ++i) {
    const float score = job.scores[first_node + i];
    const bool protect = is_protected(score, thresholds.at(first_node + i));
    of_nodes[i] = protect ? kProtected : score;
    exposed += protect ? 0 : 1;
  }
  if (exposed == 0 || width == 1) return exposed > 0;
  for (int64_t i = 0, begin = -(first % width); i < nodes; ++i, begin += width) {
    // Whole vectors: the next row, or the buffer's spare end, takes the overshoot.
    const Floats chance = splat(of_nodes[i]);
    const int64_t end = lesser<int64_t>(begin + width, count);
    for (int64_t at = greater<int64_t>(begin, 0); at < end; at += kLanes<float>) store(chances + at, chance);
  }
  return true;
}

void draw_bits(uint64_t seed, int64_t first, int count, uint32_t* bits) {
  constexpr int kCounters = kBatch / 4;
  alignas(64) uint32_t words[4][kCounters];
  const int counters = int(ceil_div(count, 4 * Words::kCount)) * Words::kCount;
  std::iota(words[0], words[0] + counters, uint32_t(first / 4));
  const Words high(uint32_t(first / 4 >> 32));  // a batch never straddles a multiple of 2^32
  for (int i = 0; i < counters; i += Words::kCount) {
    const FourWords<Words> drawn = draw_words(seed, Draws::kFeatures, Words(words[0] + i), high);
    for (int w = 0; w < 4; ++w) drawn.word[w].store_to(words[w] + i);
  }
  for (int i = 0; i < counters; ++i) {
    for (int w = 0; w < 4; ++w) bits[4 * i + w] = words[w][i];
  }
}

template <class Element>
void mask_batch(const Augment& job, const Thresholds& thresholds, int64_t first, int count) {
  const FeatureStage& stage = job.features;
  Element ones[kBatch];
  if (!stage.input1) std::fill_n(ones, count, 1);
  const auto input = [&](const void* data) {
    return data ? static_cast<const Element*>(data) + first : ones;
  };
  const Element *input1 = input(stage.input1), *input2 = input(stage.input2);
  Element* __restrict output1 = static_cast<Element*>(stage.output1) + first;
  Element* __restrict output2 = static_cast<Element*>(stage.output2) + first;

  alignas(64) float chances[kBatch + kLanes<float>];
  if (!spread_scores(job, thresholds, first, count, chances)) {
    std::copy_n(input1, count, output1);
    std::copy_n(input2, count, output2);
    return;
  }
  alignas(64) uint32_t bits[kBatch];
  draw_bits(job.seed.value(), first, count, bits);
  for (int i = 0; i < count; ++i) {
    const Keep<Element> kept(chances[i] == kProtected, bernoulli(bits[i], chances[i]));
    output1[i] = input1[i] & -kept.view1;
    output2[i] = input2[i] & -kept.view2;
  }
}

}  // namespace

void mask_features(const Augment& job) {
  Statistics statistics(job.graphs, job.features.cutoff, job.nodes);
  for_each_batch(job.nodes, 1, [&](int64_t first, int count) {
    uint32_t nodes[kBatch];
    std::iota(nodes, nodes + count, uint32_t(first));
    statistics.add(first, count, job.scores + first, nodes);
  });
  const Thresholds thresholds = statistics.thresholds();
  with_element_type(job.features.element_bytes, [&]<class Element>(Element) {
    for_each_batch(job.nodes * job.features.width, 3,
                   [&](int64_t first, int count) { mask_batch<Element>(job, thresholds, first, count); });
  });
}

}  // namespace engage::cpu
