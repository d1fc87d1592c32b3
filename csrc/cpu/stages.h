// The stages of an augmentation job on the CPU.
#pragma once

#include "core/augment.h"

namespace engage::cpu {

void pool_graphs(const Augment& job);
void score_nodes(const Augment& job);
void mask_edges(const Augment& job);
void mask_features(const Augment& job);

}  // namespace engage::cpu
