// Pooling and SAM scores.
#include <algorithm>

#include "core/faults.h"
#include "cpu/checks.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "cpu/stages.h"
#include "cpu/thresholds.h"

namespace engage::cpu {
namespace {

template <class T>
void add_row(double* __restrict sum, const T* row, int64_t width) {
  int64_t c = 0;
  if constexpr (!std::is_same_v<T, double>) {
    for (; c + kLanes<float> <= width; c += kLanes<float>) {
      const Wide values = widen(load(row + c));
      store(sum + c, load(sum + c) + values.low);
      store(sum + c + kLanes<double>, load(sum + c + kLanes<double>) + values.high);
    }
  }
  for (; c < width; ++c) sum[c] += Loaded<T>(row[c]);
}

// `others` has the k neighbours' rows, then those of a later node. Neighbours lie anywhere in
// memory, so the later rows are fetched while these are summed.
template <class T>
Projection project_on_neighbors(const T* own, const T* const* others, int64_t k, int64_t width) {
  constexpr int kStep = kLanes<Loaded<T>>;
  Wide dot{}, squared_length{};
  int64_t c = 0;
  const auto take = [&]<int Vectors>() {
    for (; c + Vectors * kStep <= width; c += Vectors * kStep) {
      Vector<Loaded<T>> sums[Vectors];
      for (int v = 0; v < Vectors; ++v) sums[v] = load(own + c + v * kStep);
      for (int64_t n = 0; n < k; ++n) {
        for (int v = 0; v < Vectors; ++v) sums[v] += load(others[n] + c + v * kStep);
        for (int at = 0; at < Vectors * kStep; at += 64 / sizeof(T))
          __builtin_prefetch(others[k + n] + c + at);
      }
      for (int v = 0; v < Vectors; ++v) {
        const Wide sum = widen(sums[v]);
        dot.add_product(sum, widen(load(own + c + v * kStep)));
        squared_length.add_product(sum, sum);
      }
    }
  };
  take.template operator()<4>();
  take.template operator()<1>();
  Projection projection{dot.total(), squared_length.total()};
  for (; c < width; ++c) {
    Loaded<T> sum = own[c];
    for (int64_t n = 0; n < k; ++n) sum += Loaded<T>(others[n][c]);
    projection.add(sum, Loaded<T>(own[c]));
  }
  return projection;
}

template <class T>
void score_by_nodes(const ScoreStage& stage, int64_t begin, int64_t end) {
  const Rows& z = stage.z;
  const int64_t k = stage.neighbors.columns;
  const int64_t ahead = 1 + 1024 / greater<int64_t>(z.width * sizeof(T), 64);
  std::vector<const T*> others(2 * k);
  for (int64_t node = begin; node < end; ++node) {
    for (int64_t n = 0; n < k; ++n) {
      others[n] = z.row<T>(stage.neighbors.at(node, n));
      others[k + n] = z.row<T>(stage.neighbors.at(lesser(node + ahead, end - 1), n));
    }
    stage.scores[node] = project_on_neighbors(z.row<T>(node), others.data(), k, z.width).activation();
  }
}

template <class T>
double dot_product(const double* direction, const T* row, int64_t width) {
  Wide dot{};
  int64_t c = 0;
  for (; c + kLanes<float> <= width; c += kLanes<float>) {
    const auto doubles = [&](const double* from) {
      return Wide{load(from + c), load(from + c + kLanes<double>)};
    };
    if constexpr (std::is_same_v<T, double>) {
      dot.add_product(doubles(direction), doubles(row));
    } else {
      dot.add_product(doubles(direction), widen(load(row + c)));
    }
  }
  double total = dot.total();
  for (; c < width; ++c) total += direction[c] * Loaded<T>(row[c]);
  return total;
}

template <class T>
void score_by_graphs(const Augment& job, int64_t begin, int64_t end) {
  const ScoreStage& stage = job.scoring;
  const int64_t width = stage.z.width;
  std::vector<double> direction(width);
  GraphCursor cursor;
  for (int64_t node = begin; node < end;) {
    cursor.seek(job.graphs, uint32_t(node));
    std::copy_n(stage.pooling.means + cursor.graph * width, width, direction.data());
    for (int64_t n = 0; n < stage.neighbors.columns; ++n) {
      add_row(direction.data(), stage.pooling.means + stage.neighbors.at(cursor.graph, n) * width, width);
    }
    const double squared_length = dot_product(direction.data(), direction.data(), width);
    for (; node < lesser<int64_t>(end, cursor.end); ++node) {
      const double dot = dot_product(direction.data(), stage.z.row<T>(node), width);
      stage.scores[node] = Projection{dot, squared_length}.activation();
    }
  }
}

}  // namespace

void pool_graphs(const Augment& job) {
  const Rows& z = job.scoring.z;
  const Pooling& pooling = job.scoring.pooling;
  with_real_type(z.type, [&]<class T>(T) {
    const auto sum_piece = [&](int64_t piece, int64_t first, int64_t beyond) {
      double* sum = pooling.pieces + piece * z.width;
      std::fill_n(sum, z.width, 0.);
      for (int64_t node = first; node < beyond; ++node) add_row(sum, z.row<T>(node), z.width);
    };
    parallel(pooling.chunks(job.nodes), pooling.chunk_nodes * z.width, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        pooling.for_each_piece(job.graphs, job.nodes, chunk, sum_piece);
      }
    });
  });
  parallel(job.graphs.count(), 2 * z.width + 50, [&](int64_t begin, int64_t end) {
    for (int64_t graph = begin; graph < end; ++graph) {
      double* mean = pooling.means + graph * z.width;
      std::fill_n(mean, z.width, 0.);
      const int64_t first = job.graphs.begin(graph), beyond = job.graphs.end(graph);
      if (first == beyond) continue;
      for (int64_t chunk = first / pooling.chunk_nodes; chunk < pooling.chunks(beyond); ++chunk) {
        add_row(mean, pooling.pieces + (graph + chunk) * z.width, z.width);
      }
      for (int64_t c = 0; c < z.width; ++c) mean[c] /= double(beyond - first);
    }
  });
}

void score_nodes(const Augment& job) {
  const ScoreStage& stage = job.scoring;
  check_indices(stage.neighbors, stage.neighbors.rows, ENGAGE_BAD_NEIGHBOR);
  with_real_type(stage.z.type, [&]<class T>(T) {
    parallel(job.nodes, stage.z.width + 30, [&](int64_t begin, int64_t end) {
      job.graphs.given() ? score_by_graphs<T>(job, begin, end) : score_by_nodes<T>(stage, begin, end);
    });
  });
  const Moments raw = moments_of(stage.scores, job.nodes);
  if (std::isnan(raw.sum)) reject_embedding(stage.z);
  if (may_have_underflowed(stage.z, raw.most)) check_magnitudes(stage.z);
  for (int64_t node = 0; node < job.nodes; ++node) stage.scores[node] = raw.rescale(stage.scores[node]);
}

}  // namespace engage::cpu
