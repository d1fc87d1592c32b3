// What cpu/ and cuda/ each implement. Shapes, dtypes and devices are already checked; a bad value
// throws std::runtime_error on the CPU and is a device-side assertion on CUDA.
#pragma once

#include "core/aggregate.h"
#include "core/augment.h"
#include "core/batch_norm.h"
#include "core/dense_product.h"
#include "core/feature_draws.h"
#include "core/fixed_product.h"
#include "core/info_nce_pairs.h"
#include "core/knn_setup.h"
#include "core/select_edges.h"

namespace engage::backend {

// Unused on the CPU.
struct Queue {
  int device;
  void* stream;
};

// Told of every new allocation before it is written.
void prepare_memory(void* data, size_t bytes);

void augment(const Augment& job, Queue queue);
void feature_draws(const FeatureDraws& job, Queue queue);

KeptCounts count_edges(const SelectEdges& job, Queue queue);  // waits for the device
void select_edges(const SelectEdges& job, Queue queue);

void aggregate(const Aggregate& job, Queue queue);
void attention_sums(const Aggregate& job, Queue queue);  // `out` is [planes, rows]

void sweep_rows(const SweepRows& job, Queue queue);
void sum_pieces(const SumPieces& job, Queue queue);
void for_each_cell(const Normalize& job, Queue queue);
void for_each_cell(const NormGradient& job, Queue queue);
void for_each_cell(const Readout& job, Queue queue);

void dense_product(const DenseProduct& job);  // CPU only
void fixed_product(const FixedProduct& job);  // x86 only

void knn_direct(const Search& job, Queue queue);
void knn_setup(const KnnSetup& job, Queue queue);
void knn_tile(const KnnTile& job);                   // CPU only
void knn_refine(const KnnMinima& job, Queue queue);  // CUDA only

void info_nce_prepare(const InfoNcePrepare& job, Queue queue);
void info_nce_margins(const InfoNceMargins& job, Queue queue);
void info_nce_gradient(const InfoNceGradient& job, Queue queue);
void info_nce_sums(const InfoNceTile& job, Queue queue);
void info_nce_weights(const InfoNceTile& job, Queue queue);

}  // namespace engage::backend
