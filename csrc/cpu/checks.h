// Checks of values. Each throws for the first bad one, and says where it is.
#pragma once

#include "core/knn.h"

namespace engage::cpu {

void check_graphs(const Graphs& graphs, int64_t nodes);
void check_scores(const float* scores, int64_t nodes);
void check_indices(const Indices& indices, int64_t limit, const char* rule);
void check_magnitudes(const Rows& z);  // float64

// For embeddings that gave a result that is not finite.
[[noreturn]] void reject_embedding(const Rows& z);
[[noreturn]] void reject_points(const Search& search);

}  // namespace engage::cpu
