// Feature masks and masked features. The matrix is one flat array, so any width gets wide accesses.
#pragma once

#include "core/faults.h"
#include "core/philox.h"
#include "cuda/packs.cuh"
#include "cuda/thresholds.cuh"

namespace engage::cuda {

// Checks the scores and, for the feature stage, takes their statistics. Returns the number of
// blocks that published moments.
ENGAGE_DEVICE int survey_scores(const Augment& job, Moments* partials) {
  const WarpRun run(job.nodes, kWarpQuads);
  Statistics statistics(job.graphs, job.features.cutoff);
  for_each_quad(run, [&](int64_t first, int64_t count) {
    float scores[kQuad];
    ENGAGE_UNROLL
    for (int i = 0; i < kQuad; ++i) scores[i] = i < count ? job.scores[first + i] : 0.f;
    ENGAGE_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      ENGAGE_REQUIRE(is_score(scores[i]), ENGAGE_BAD_SCORE);
      if (job.features.enabled && i < count) statistics.add(uint32_t(first + i), scores[i]);
    }
  });
  if (job.features.enabled) statistics.finish(partials, run.blocks);
  return run.blocks;
}

// At least the four elements of one Philox call, and at least 16 bytes.
ENGAGE_INLINE constexpr int elements_per_thread(int bytes) { return bytes < 4 ? 16 / bytes : 4; }

template <class Element>
ENGAGE_DEVICE void mask_features(const Augment& job, const Thresholds& thresholds) {
  constexpr int N = elements_per_thread(sizeof(Element));
  using Elements = Pack<Element, N>;
  const FeatureStage& stage = job.features;
  const int64_t width = stage.width, total = job.nodes * width, stride = grid_threads() * N;
  int64_t first = thread_in_grid() * N;
  if (first >= total) return;
  const uint64_t seed = job.seed.value();
  // The only divisions: from here on, row and column advance by addition.
  int64_t row = first / width, column = first % width;
  const int64_t stride_rows = stride / width, stride_columns = stride % width;
  for (; first < total; first += stride) {
    const int64_t count = total - first;
    Elements view1, view2;
    if (stage.input1) {
      view1 = Elements::stream(static_cast<const Element*>(stage.input1) + first, count);
      view2 = stage.input2 == stage.input1
                  ? view1
                  : Elements::stream(static_cast<const Element*>(stage.input2) + first, count);
    } else {
      ENGAGE_UNROLL
      for (int i = 0; i < N; ++i) view1.at[i] = view2.at[i] = 1;
    }
    uint32_t node = uint32_t(row);
    int64_t left_in_row = width - column;
    float score = job.scores[node];
    bool protect = is_protected(score, thresholds.at(node));
    ENGAGE_UNROLL
    for (int quad = 0; quad < N / 4; ++quad) {
      const uint64_t counter = uint64_t(first) / 4 + quad;
      const auto bits = draw_words(seed, Draws::kFeatures, uint32_t(counter), uint32_t(counter >> 32));
      ENGAGE_UNROLL
      for (int w = 0; w < 4; ++w) {
        const int i = 4 * quad + w;
        if (i == left_in_row && i < count) {
          left_in_row += width;
          score = job.scores[++node];
          protect = is_protected(score, thresholds.at(node));
        }
        const Keep<uint32_t> kept(protect, bernoulli(bits.word[w], score));
        if (!kept.view1) view1.at[i] = 0;
        if (!kept.view2) view2.at[i] = 0;
      }
    }
    view1.store(static_cast<Element*>(stage.output1) + first, count);
    view2.store(static_cast<Element*>(stage.output2) + first, count);
    row += stride_rows;
    column += stride_columns;
    if (column >= width) column -= width, ++row;
  }
}

}  // namespace engage::cuda
