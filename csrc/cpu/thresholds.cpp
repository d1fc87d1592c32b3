#include "cpu/thresholds.h"

#include <algorithm>

#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace engage::cpu {

Moments moments_of(const float* values, int64_t count) {
  Moments moments = Moments::none();
  int64_t i = 0;
  if (count >= kLanes<float>) {
    Wide sum{}, squares{};
    Floats least = load(values), most = least;
    for (; i + kLanes<float> <= count; i += kLanes<float>) {
      const Floats some = load(values + i);
      const Wide wide = widen(some);
      sum.add(wide);
      squares.add_product(wide, wide);
      least = lesser(least, some);
      most = greater(most, some);
    }
    moments = {double(i), sum.total(), squares.total(), least_of(least), most_of(most)};
  }
  for (; i < count; ++i) moments.add(values[i]);
  return moments;
}

Statistics::Statistics(const Graphs& graphs, const Cutoff& cutoff, int64_t count)
    : graphs_(graphs), cutoff_(cutoff), batches_(cutoff.per_graph ? 0 : ceil_div(count, kBatch)) {
  if (cutoff.per_graph) std::fill_n(cutoff.per_graph, graphs.count(), SharedMoments{});
}

void Statistics::add(int64_t first, int count, const float* values, const uint32_t* owners) {
  if (!cutoff_.per_graph) {
    batches_[first / kBatch] = moments_of(values, count);
    return;
  }
  GraphCursor cursor;
  for (int begin = 0, end = 0; begin < count; begin = end) {
    cursor.seek(graphs_, owners[begin]);
    while (end < count && cursor.contains(owners[end])) ++end;
    cutoff_.per_graph[cursor.graph].merge(moments_of(values + begin, end - begin));
  }
}

Thresholds Statistics::thresholds() const {
  if (!cutoff_.per_graph) {
    Moments total = Moments::none();
    for (const Moments& batch : batches_) total.merge(batch);
    return {total.threshold(cutoff_.lambda), nullptr};
  }
  parallel(graphs_.count(), 100, [&](int64_t begin, int64_t end) {
    for (int64_t graph = begin; graph < end; ++graph) {
      std::fill(cutoff_.per_node + graphs_.begin(graph), cutoff_.per_node + graphs_.end(graph),
                cutoff_.per_graph[graph].threshold(cutoff_.lambda));
    }
  });
  return {0, cutoff_.per_node};
}

}  // namespace engage::cpu
