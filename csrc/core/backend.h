// What cpu/ and cuda/ each implement. Shapes, dtypes and devices are already checked; a bad value
// throws std::runtime_error on the CPU and is a device-side assertion on CUDA.
#pragma once

#include "core/augment.h"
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

void fixed_product(const FixedProduct& job);  // x86 only

void knn_direct(const Search& job, Queue queue);
void knn_setup(const KnnSetup& job, Queue queue);
void knn_tile(const KnnTile& job, Queue queue);

void info_nce_pairs(const InfoNcePairs& job, Queue queue);
void info_nce_sums(const InfoNceTile& job, Queue queue);
void info_nce_weights(const InfoNceTile& job, Queue queue);

}  // namespace engage::backend
