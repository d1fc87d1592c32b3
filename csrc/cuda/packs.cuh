// Wide memory accesses.
#pragma once

#include "cuda/threads.cuh"

namespace engage::cuda {

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];

  ENGAGE_INLINE static bool is_aligned(const void* address) {
    return uintptr_t(address) % alignof(Pack) == 0;
  }

  // These two need an aligned address.
  ENGAGE_DEVICE static Pack load(const T* source) { return *reinterpret_cast<const Pack*>(source); }
  ENGAGE_DEVICE void store(T* target) const { *reinterpret_cast<Pack*>(target) = *this; }

  // The first `count` elements, at any alignment and stride; zeros after them. For data that is
  // read once, and should not push the scores out of the caches.
  ENGAGE_DEVICE static Pack stream(const T* source, int64_t count, int64_t stride = 1) {
    Pack pack;
    if (count >= N && stride == 1 && is_aligned(source)) {
      if constexpr (sizeof(Pack) < 16) {
        pack = load(source);
      } else {
        uint4 words[sizeof(Pack) / 16];
        ENGAGE_UNROLL
        for (int i = 0; i < int(sizeof(Pack) / 16); ++i) {
          words[i] = __ldcs(reinterpret_cast<const uint4*>(source) + i);
        }
        memcpy(&pack, words, sizeof pack);
      }
    } else {
      ENGAGE_UNROLL
      for (int i = 0; i < N; ++i) pack.at[i] = i < count ? source[i * stride] : T(0);
    }
    return pack;
  }

  // The first `count` elements, to an aligned address.
  ENGAGE_DEVICE void store(T* target, int64_t count) const {
    if (count >= N) return store(target);
    ENGAGE_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i < count) target[i] = at[i];
    }
  }
};

// Flat stages give each thread four neighbouring items at a time.
constexpr int kQuad = 4, kWarpQuads = kWarp * kQuad;

// Calls visit(first item, items from there to the run's end) for this thread's quads.
template <class Visit>
ENGAGE_DEVICE void for_each_quad(const WarpRun& run, Visit visit) {
  for (int64_t first = run.begin + lane() * kQuad; first < run.end; first += kWarpQuads) {
    visit(first, run.end - first);
  }
}

}  // namespace engage::cuda
