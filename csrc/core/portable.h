// What lets one source compile for the host and for the device.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define ENGAGE_INLINE __host__ __device__ __forceinline__
#define ENGAGE_OUTLINE __host__ __device__ __noinline__ inline
#else
#define ENGAGE_INLINE inline __attribute__((always_inline))
#define ENGAGE_OUTLINE inline __attribute__((noinline))
#endif

#ifdef __CUDA_ARCH__
#define ENGAGE_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define ENGAGE_UNROLL
#else
#define ENGAGE_UNROLL _Pragma("GCC unroll 16")
#endif

namespace engage {

constexpr float kInfinity = INFINITY;

// These three also take the CPU's vector types, lane by lane.
template <class T>
ENGAGE_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
ENGAGE_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

template <class To, class From>
ENGAGE_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

ENGAGE_INLINE int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }
ENGAGE_INLINE int64_t round_up(int64_t count, int64_t step) { return ceil_div(count, step) * step; }

// Integer atomics only: their result does not depend on the order of arrival.
ENGAGE_INLINE void atomic_add(unsigned long long* target, unsigned long long value) {
#ifdef __CUDA_ARCH__
  atomicAdd(target, value);
#else
  __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
#endif
}

ENGAGE_INLINE uint32_t atomic_read(const uint32_t* target) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile uint32_t*>(target);
#else
  return __atomic_load_n(target, __ATOMIC_RELAXED);
#endif
}

// Stores `value` if the target holds `expected`. Returns what it held.
ENGAGE_INLINE uint32_t atomic_replace(uint32_t* target, uint32_t expected, uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(target, expected, value);
#else
  __atomic_compare_exchange_n(target, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

// Returns what the target held.
ENGAGE_INLINE uint32_t atomic_max(uint32_t* target, uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicMax(target, value);
#else
  uint32_t held = atomic_read(target);
  while (held < value && atomic_replace(target, held, value) != held) held = atomic_read(target);
  return held;
#endif
}

}  // namespace engage
