// The one GEMM that is ours. Peers already run the library's float32 GEMM at the processor's peak,
// so symmetry alone stops short of twice their speed. x86 multiplies 16-bit integers at twice that
// rate, which is precise enough for cosines, and torch has no such product.
#include <vector>

#include "core/backend.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

#ifdef ENGAGE_X86
namespace engage::cpu {
namespace {

// The kernel works on pairs of neighbouring elements, 32 bits at a time.
using Pair = int32_t;
using Pairs = Vector<Pair>;
constexpr int kRows = 4, kVectors = 2, kPanel = kVectors * kLanes<Pair>;

ENGAGE_INLINE Pair pair_at(const int16_t* row, int64_t pair) {
  Pair both;
  memcpy(&both, row + 2 * pair, sizeof both);
  return both;
}

// kRows by kPanel results. Rows have length kFixedOne, so no sum overflows.
ENGAGE_INLINE void multiply_block(const FixedProduct& job, int64_t row, int64_t column, const Pair* panel) {
  using Operand = Vector<long long>;
  Pairs sums[kRows][kVectors] = {};
  const int16_t* a = job.a + row * job.width;
  const int64_t width = job.width;
#pragma GCC unroll 4
  for (int64_t pair = 0; pair < width / 2; ++pair) {
    ENGAGE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto own = Operand(splat(pair_at(a + r * width, pair)));
      ENGAGE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto others = Operand(load(panel + pair * kPanel + v * kLanes<Pair>));
        sums[r][v] += Pairs(ENGAGE_X86(madd_epi16)(own, others));
      }
    }
  }
  ENGAGE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    ENGAGE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(job.out + (row + r) * job.b_rows + column + v * kLanes<Pair>,
            __builtin_convertvector(sums[r][v], Floats) * (1 / (kFixedOne * kFixedOne)));
    }
  }
}

void multiply_panels(const FixedProduct job, int64_t begin, int64_t end) {
  std::vector<Pairs> storage(job.width / 2 * kVectors);
  Pair* panel = reinterpret_cast<Pair*>(storage.data());
  for (int64_t column = begin * kPanel; column < end * kPanel; column += kPanel) {
    // Transposed, so that one load has the same pair of many rows. It stays in the nearest cache.
    for (int64_t pair = 0; pair < job.width / 2; ++pair) {
      ENGAGE_UNROLL
      for (int c = 0; c < kPanel; ++c)
        panel[pair * kPanel + c] = pair_at(job.b + (column + c) * job.width, pair);
    }
    for (int64_t row = 0; row < job.a_rows; row += kRows) multiply_block(job, row, column, panel);
  }
}

}  // namespace
}  // namespace engage::cpu

void engage::backend::fixed_product(const FixedProduct& job) {
  cpu::parallel(job.b_rows / cpu::kPanel, job.a_rows * job.width / 2,
                [&](int64_t begin, int64_t end) { cpu::multiply_panels(job, begin, end); });
}
#else
void engage::backend::fixed_product(const FixedProduct&) {
  throw std::runtime_error("the fixed-point product needs AVX2");
}
#endif
