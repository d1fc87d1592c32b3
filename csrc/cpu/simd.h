// Vectors as wide as the instruction set that this library is compiled for: AVX-512, AVX2 or, for
// any other processor, 16 bytes. Python loads the library that matches.
#pragma once

#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Half.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "core/arrays.h"
#include "core/philox.h"

namespace engage::cpu {

using torch::headeronly::BFloat16;
using torch::headeronly::Half;

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#define ENGAGE_X86(name) _mm512_##name
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#define ENGAGE_X86(name) _mm256_##name
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <class T, int Bytes = kVectorBytes>
using Vector = typename VectorOf<T, Bytes>::type;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

using Floats = Vector<float>;
using Doubles = Vector<double>;

template <class T>
ENGAGE_INLINE Vector<T> load(const T* source) {
  Vector<T> values;
  memcpy(&values, source, sizeof values);
  return values;
}

ENGAGE_INLINE Floats load(const Half* source) {
#ifdef ENGAGE_X86
  Vector<long long, kVectorBytes / 2> bits;
  memcpy(&bits, source, sizeof bits);
  return ENGAGE_X86(cvtph_ps)(bits);
#else
  return Floats{source[0], source[1], source[2], source[3]};
#endif
}

ENGAGE_INLINE Floats load(const BFloat16* source) {
  Vector<uint16_t, kVectorBytes / 2> bits;
  memcpy(&bits, source, sizeof bits);
#ifdef ENGAGE_X86
  const auto wide = ENGAGE_X86(cvtepu16_epi32)(Vector<long long, kVectorBytes / 2>(bits));
#else
  const auto wide = __builtin_convertvector(bits, Vector<uint32_t>);
#endif
  return Floats(Vector<uint32_t>(wide) << 16);
}

template <class Visit>
void with_real_type(Real type, Visit visit) {
  switch (type) {
    case Real::kFloat16: return visit(Half{});
    case Real::kBFloat16: return visit(BFloat16{});
    case Real::kFloat32: return visit(float{});
    case Real::kFloat64: return visit(double{});
  }
}

// What load() turns a T into.
template <class T>
using Loaded = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
ENGAGE_INLINE void store(T* target, Vector<T> values) {
  memcpy(target, &values, sizeof values);
}

template <class T>
ENGAGE_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

// a * b + c, fused where the processor can. Only for results that may differ in the last bit
// between processors.
template <class V>
ENGAGE_INLINE V multiply_add(V a, V b, V c) {
#ifdef ENGAGE_X86
  if constexpr (std::is_same_v<V, Floats>) {
    return ENGAGE_X86(fmadd_ps)(a, b, c);
  } else {
    return ENGAGE_X86(fmadd_pd)(a, b, c);
  }
#else
  return a * b + c;
#endif
}

// Folds the lanes pairwise with an operation that takes scalars and vectors alike.
template <class V, class Combine>
ENGAGE_INLINE auto fold(V values, Combine combine) {
  using T = std::remove_cvref_t<decltype(values[0])>;
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return combine(T(values[0]), T(values[1]));
  } else {
    struct Halves {
      Vector<T, sizeof(V) / 2> low, high;
    };
    const auto halves = same_bits<Halves>(values);
    return fold(combine(halves.low, halves.high), combine);
  }
}

template <class V>
ENGAGE_INLINE auto sum_of(V values) {
  return fold(values, [](auto a, auto b) { return a + b; });
}

template <class V>
ENGAGE_INLINE auto least_of(V values) {
  return fold(values, [](auto a, auto b) { return lesser(a, b); });
}

template <class V>
ENGAGE_INLINE auto most_of(V values) {
  return fold(values, [](auto a, auto b) { return greater(a, b); });
}

// One vector of floats, or of doubles with a zero second half, as float64.
struct Wide {
  Doubles low, high;

  ENGAGE_INLINE void add(Wide values) { low += values.low, high += values.high; }
  ENGAGE_INLINE void add_product(Wide a, Wide b) {
    low = multiply_add(a.low, b.low, low);
    high = multiply_add(a.high, b.high, high);
  }
  ENGAGE_INLINE double total() const { return sum_of(low + high); }
};

ENGAGE_INLINE Wide widen(Doubles values) { return {values, Doubles{}}; }

ENGAGE_INLINE Wide widen(Floats values) {
#if defined(__AVX512F__)
  return {_mm512_cvtps_pd(_mm512_castps512_ps256(values)),
          _mm512_cvtps_pd(_mm512_extractf32x8_ps(values, 1))};
#elif defined(__AVX2__)
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(values)), _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1))};
#else
  return {Doubles{values[0], values[1]}, Doubles{values[2], values[3]}};
#endif
}

// table[index] in each lane, for a table of 16.
ENGAGE_INLINE Floats look_up(const float* table, Vector<int32_t> index) {
#if defined(__AVX512F__)
  return _mm512_permutexvar_ps(__m512i(index), load(table));
#elif defined(__AVX2__)
  return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load(table), __m256i(index)),
                          _mm256_permutevar8x32_ps(load(table + 8), __m256i(index)), __m256(index << 28));
#else
  return Floats{table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
#endif
}

#ifdef ENGAGE_X86
// Philox words in the low halves of 64-bit lanes. The multiplier ignores the high halves, so
// nothing has to be masked or shuffled between rounds.
struct Words {
  using Lanes = Vector<uint64_t>;
  static constexpr int kCount = kLanes<uint32_t>;
  Lanes even, odd;

  Words() = default;
  Words(Lanes even, Lanes odd) : even(even), odd(odd) {}
  explicit Words(uint32_t word) : even(Lanes(splat(word))), odd(even) {}
  explicit Words(const uint32_t* words) : even(Lanes(load(words))), odd(even >> 32) {}

  void store_to(uint32_t* words) const { store(words, Vector<uint32_t>((even & 0xFFFFFFFFu) | odd << 32)); }

  friend Words operator^(Words a, Words b) { return {a.even ^ b.even, a.odd ^ b.odd}; }

  friend Product<Words> multiply(Words a, uint32_t b) {
    using Signed = Vector<long long>;
    const auto even = Lanes(ENGAGE_X86(mul_epu32)(Signed(a.even), Signed(splat(b))));
    const auto odd = Lanes(ENGAGE_X86(mul_epu32)(Signed(a.odd), Signed(splat(b))));
    return {{even >> 32, odd >> 32}, {even, odd}};
  }
};
#else
// One word at a time; the compiler vectorises the loop around it where it can.
struct Words {
  static constexpr int kCount = 1;
  uint32_t word;

  Words() = default;
  explicit Words(uint32_t word) : word(word) {}
  explicit Words(const uint32_t* words) : word(*words) {}

  void store_to(uint32_t* words) const { *words = word; }

  friend Words operator^(Words a, Words b) { return Words(a.word ^ b.word); }

  friend Product<Words> multiply(Words a, uint32_t b) {
    const Product<uint32_t> product = engage::multiply(a.word, b);
    return {Words(product.high), Words(product.low)};
  }
};
#endif

}  // namespace engage::cpu
