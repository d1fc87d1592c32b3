// How the layer kernels lay a block over a matrix: across a panel of columns, one pack to a thread,
// and down as many rows as that leaves room for.
#pragma once

#include "cuda/packs.cuh"

namespace engage::cuda {

// Many small blocks with 80 registers a thread hide the latency of gathered rows best.
using LayerBlocks = LaunchShape<256, 3>;
constexpr int kLayerThreads = LayerBlocks::kThreads;

struct Panels {
  int packs;   // in a whole row
  int count;   // panels to a row
  int across;  // threads to a row of a panel; at most a warp's, so that a block has several rows
  int slots;   // rows to a block

  ENGAGE_INLINE explicit Panels(int64_t packs_in_row) : packs(int(packs_in_row)) {
    count = int(ceil_div(packs, kWarp));
    across = int(ceil_div(packs, count));
    slots = kLayerThreads / across;
  }

  ENGAGE_DEVICE int slot() const { return threadIdx.x / across; }
  ENGAGE_DEVICE int pack(int panel) const { return panel * across + threadIdx.x % across; }
  ENGAGE_DEVICE bool has_work(int panel) const { return slot() < slots && pack(panel) < packs; }
};

// Whether rows of that width at all these addresses can be read 16 bytes at a time.
template <class T, class... Addresses>
bool fits_packs(int64_t width, Addresses... addresses) {
  return width * sizeof(T) % 16 == 0 && ((uintptr_t(addresses) % 16 == 0) && ...);
}

}  // namespace engage::cuda
