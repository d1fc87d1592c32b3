// Philox4x32-7 (Salmon et al., SC 2011), and which counter each draw uses.
#pragma once

#include "core/portable.h"

namespace engage {

// `Word` is uint32_t, or a CPU vector of them with its own `multiply` and `^`.
template <class Word>
struct Product {
  Word high, low;
};

template <class Word>
struct FourWords {
  Word word[4];
};

ENGAGE_INLINE Product<uint32_t> multiply(uint32_t a, uint32_t b) {
  const uint64_t product = uint64_t{a} * b;
  return {uint32_t(product >> 32), uint32_t(product)};
}

template <class Word, int kRounds = 7>
ENGAGE_INLINE FourWords<Word> philox(FourWords<Word> counter, uint64_t key) {
  uint32_t key0 = uint32_t(key), key1 = uint32_t(key >> 32);
  ENGAGE_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const Product<Word> a = multiply(counter.word[0], 0xD2511F53u);
    const Product<Word> b = multiply(counter.word[2], 0xCD9E8D57u);
    counter = {
        {b.high ^ (counter.word[1] ^ Word(key0)), b.low, a.high ^ (counter.word[3] ^ Word(key1)), a.low}};
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
  return counter;
}

// In the device's memory, or known to the host.
struct Seed {
  const int64_t* stored;
  uint64_t immediate;

  ENGAGE_INLINE uint64_t value() const { return stored ? *stored : immediate; }
};

// What torch.randint(2^63 - 1, (1,)) draws from a CUDA generator with this seed and offset.
inline uint64_t seed_from_generator(uint64_t key, uint64_t offset) {
  const auto bits = philox<uint32_t, 10>({{uint32_t(offset >> 2), uint32_t(offset >> 34), 0, 0}}, key);
  return (uint64_t{bits.word[0]} << 32 | bits.word[1]) % INT64_MAX;
}

// The third counter word keeps the kinds of draw independent under one seed.
enum class Draws : uint32_t {
  kNodePairs,    // counter (smaller end, larger end), first word
  kEdgeColumns,  // counter = the column, first word
  kFeatures,     // counter = flat index / 4, word = flat index % 4
};

template <class Word>
ENGAGE_INLINE FourWords<Word> draw_words(uint64_t seed, Draws kind, Word low, Word high) {
  return philox<Word>({{low, high, Word(uint32_t(kind)), Word(0u)}}, seed);
}

}  // namespace engage
