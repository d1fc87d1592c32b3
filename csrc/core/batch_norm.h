// ReLU, BatchNorm and the readout, around one walk over the rows that sums them graph by graph.
//
// BatchNorm's output is never stored: whoever reads x applies the scale and shift. Sums are float64,
// because a graph without features gives columns whose mean is thousands of times their spread.
#pragma once

#include "core/arrays.h"

namespace engage {

// A piece is what one graph has in one chunk of rows, so a huge graph is shared out like many small
// ones. The rows beyond the last graph are padding, and count as graph number `graphs`.
struct Pieces {
  static constexpr int64_t kChunk = 256;
  const int64_t* ptr;
  int64_t graphs, rows;

  struct Piece {
    int64_t graph, begin, end;
  };

  ENGAGE_INLINE int64_t count() const { return graphs + 1 + rows / kChunk; }

  // Clamped, so that no offset leads outside an array.
  ENGAGE_INLINE int64_t first_row(int64_t graph) const {
    return graph > graphs ? rows : lesser(greater<int64_t>(ptr[graph], 0), rows);
  }

  ENGAGE_INLINE int64_t first_piece(int64_t graph) const { return graph + first_row(graph) / kChunk; }

  ENGAGE_INLINE Piece at(int64_t piece) const {
    int64_t graph = greater<int64_t>(piece - rows / kChunk - 1, 0);
    for (int64_t beyond = lesser(piece, graphs) + 1; beyond - graph > 1;) {
      const int64_t middle = graph + (beyond - graph) / 2;
      (first_piece(middle) <= piece ? graph : beyond) = middle;
    }
    const int64_t start = (piece - graph) * kChunk;
    return {graph, greater(first_row(graph), start), lesser(first_row(graph + 1), start + kChunk)};
  }
};

// With d = grad + the graph's row of graph_grad, the two sums of a piece's column are:
enum class Sweep {
  kMoments,   // of x, and of x * x
  kGradient,  // of d, and of d * x
  kGate,      // of gate(d, x), which replaces grad; and 0
};

struct SweepRows {
  Sweep kind;
  Pieces pieces;
  int64_t views, width;
  const float* x;           // [views, rows, width]
  const float* grad;        // the same, or null for 0
  const float* graph_grad;  // [views, graphs, width], or null for 0
  const float* gates;       // [views, 4, width] from NormGradient, or null for ReLU alone
  float* gated;             // may be grad; 0 in the padding
  double* sums;             // [views, pieces, 2, width]; 0 in the padding
};

// The backward pass of BatchNorm and of the ReLU before it. It also takes the CPU's vectors.
template <class T>
ENGAGE_INLINE T gate(T d, T x, T scale, T mean, T slope, T shift) {
  return x > 0 ? d * scale + ((x - mean) * slope + shift) : T{};
}

// Column sums over the pieces of each group.
struct SumPieces {
  const double* sums;
  int64_t groups, count, stride, columns;
  Pieces pieces;
  double* totals;  // [groups, columns + 1]; the last is the number of rows
  float* rounded;  // [columns], in their place

  ENGAGE_INLINE void put(int64_t group, int64_t column, double total) const {
    if (rounded) {
      rounded[column] = float(total);
      return;
    }
    totals[group * (columns + 1) + column] = total;
    if (column == 0) totals[group * (columns + 1) + columns] = double(pieces.first_row(pieces.graphs));
  }
};

// The rest are small. Each is called for every cell of `rows` by `width`.

// Views update the running statistics in turn, as so many calls of torch's BatchNorm would.
struct Normalize {
  int64_t rows, width, views;
  const double* totals;  // of kMoments
  const float *weight, *bias;
  double momentum, eps;
  float *running_mean, *running_variance;
  int64_t* batches;
  float *affine, *moments;  // [views, 2, width] each: scale and shift; mean and 1 / deviation

  ENGAGE_INLINE void operator()(int64_t, int64_t column) const {
    for (int64_t view = 0; view < views; ++view) {
      const double* own = totals + view * (2 * width + 1);
      const double count = greater(own[2 * width], 1.), mean = own[column] / count;
      const double spread = own[width + column] / count - mean * mean, variance = spread < 0 ? 0 : spread;
      const double inverse = 1 / sqrt(variance + eps);
      const int64_t at = view * 2 * width + column;
      affine[at] = float(weight[column] * inverse),
      affine[at + width] = float(bias[column] - mean * affine[at]);
      moments[at] = float(mean), moments[at + width] = float(inverse);
      running_mean[column] = float((1 - momentum) * running_mean[column] + momentum * mean);
      running_variance[column] = float((1 - momentum) * running_variance[column] +
                                       momentum * variance * count / greater(count - 1, 1.));
    }
    if (column == 0) *batches += views;
  }
};

struct NormGradient {
  int64_t rows, width, views;
  const double* totals;  // of kGradient
  const float *affine, *moments;
  bool frozen;   // the moments are the running ones, which x does not move
  float* gates;  // [views, 4, width]: the last four arguments of gate()
  float *weight_grad, *bias_grad;

  ENGAGE_INLINE void operator()(int64_t, int64_t column) const {
    double of_weight = 0, of_bias = 0;
    for (int64_t view = 0; view < views; ++view) {
      const double* own = totals + view * (2 * width + 1);
      const int64_t at = view * 2 * width + column;
      const float scale = affine[at], mean = moments[at], inverse = moments[at + width];
      const double centred = (own[width + column] - mean * own[column]) * inverse;
      const double share = frozen ? 0 : -scale / greater(own[2 * width], 1.);
      float* out = gates + view * 4 * width + column;
      out[0] = scale, out[width] = mean;
      out[2 * width] = float(share * centred * inverse), out[3 * width] = float(share * own[column]);
      of_weight += centred, of_bias += own[column];
    }
    weight_grad[column] = float(of_weight), bias_grad[column] = float(of_bias);
  }
};

// Each graph's mean of the normalised rows, or 0 if it is empty. A row here is a graph in a view.
struct Readout {
  int64_t rows, width;
  Pieces pieces;
  const double* sums;
  const float* affine;  // or null
  float* means;

  ENGAGE_INLINE void operator()(int64_t row, int64_t column) const {
    const int64_t view = row / pieces.graphs, graph = row % pieces.graphs;
    const int64_t size = pieces.first_row(graph + 1) - pieces.first_row(graph);
    const double* own = sums + view * pieces.count() * 2 * width + column;
    double mean = 0;
    for (int64_t piece = pieces.first_piece(graph), end = pieces.first_piece(graph + 1); piece < end;
         ++piece) {
      mean += own[piece * 2 * width];
    }
    mean *= 1 / double(greater<int64_t>(size, 1));
    if (affine) mean = mean * affine[view * 2 * width + column] + affine[(view * 2 + 1) * width + column];
    means[row * width + column] = size > 0 ? float(mean) : 0.f;
  }
};

}  // namespace engage
