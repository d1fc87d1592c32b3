// The layers' product. Torch's BLAS uses half of AMD's AVX-512 units and is slow on a weight's gradient,
// which is long and thin. oneDNN is fast, but compiles again for every batch's number of rows.
#include <memory>

#include "core/backend.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"

namespace engage::cpu {
namespace {

// A block of b stays in the second-level cache, and a strip of a in the first.
constexpr int64_t kDepth = 256, kColumns = 256;
constexpr int kWidest = kVectorBytes == 64 ? 4 : 2, kSums = 6 * kWidest, kLane = kLanes<float>;

struct Block {
  int64_t first_column, columns, first, depth;
  bool starts, finishes;
};

// Into panels of `Width` columns, each [depth, Width], with zeros beyond the last column.
template <int Width>
void pack_b(const DenseProduct::Operand b, const Block& block, float* packed) {
  for (int64_t column = 0; column < block.columns; column += Width) {
    const float* source =
        b.data + block.first * b.row_stride + (block.first_column + column) * b.column_stride;
    const int64_t count = lesser<int64_t>(Width, block.columns - column);
    for (int64_t k = 0; k < block.depth; ++k, packed += Width, source += b.row_stride) {
      if (b.column_stride == 1 && count == Width) {
        memcpy(packed, source, Width * sizeof(float));
      } else {
        for (int64_t i = 0; i < count; ++i) packed[i] = source[i * b.column_stride];
        for (int64_t i = count; i < Width; ++i) packed[i] = 0;
      }
    }
  }
}

// Rows by Vectors sums in registers. `a(r, k)` is an element of the strip.
template <int Rows, int Vectors, class Strip>
ENGAGE_INLINE void multiply_tile(const Strip& a, const float* panel, const Block& block, const float* start,
                                 int64_t start_stride, bool relu, float* out, int64_t out_stride) {
  Floats sums[Rows][Vectors];
  ENGAGE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ENGAGE_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = load(start + r * start_stride + v * kLane);
      __builtin_prefetch(out + r * out_stride + v * kLane, 1);
    }
  }
  for (int64_t k = 0, depth = block.depth; k < depth; ++k, panel += Vectors * kLane) {
    ENGAGE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Floats own = splat(a(r, k));
      ENGAGE_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = multiply_add(own, load(panel + v * kLane), sums[r][v]);
    }
  }
  const Floats floor = splat(relu ? 0.f : -kInfinity);
  ENGAGE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ENGAGE_UNROLL
    for (int v = 0; v < Vectors; ++v)
      store(out + r * out_stride + v * kLane, greater(floor, sums[r][v]));  // keeps NaN
  }
}

template <int Rows, int Vectors, class Strip>
ENGAGE_OUTLINE void multiply_strip(const DenseProduct& job, const Strip a, const float* packed,
                                   const Block block, const float* bias, float* out, int64_t rows) {
  constexpr int kWidth = Vectors * kLane;
  const int64_t stride = job.columns;
  for (int64_t column = 0; column < block.columns; column += kWidth, packed += kWidth * block.depth) {
    const int64_t count = lesser<int64_t>(kWidth, block.columns - column);
    const bool whole = rows == Rows && count == kWidth;
    float edge[Rows * kWidth];  // stands in for a tile that sticks out
    if (!whole) std::fill_n(edge, Rows * kWidth, 0.f);
    for (int64_t r = 0; !whole && !block.starts && r < rows; ++r) {
      std::copy_n(out + r * stride + column, count, edge + r * kWidth);
    }
    float* tile = whole ? out + column : edge;
    const int64_t tile_stride = whole ? stride : kWidth;
    multiply_tile<Rows, Vectors>(a, packed, block, block.starts ? bias + column : tile,
                                 block.starts ? 0 : tile_stride, job.relu && block.finishes, tile,
                                 tile_stride);
    for (int64_t r = 0; !whole && r < rows; ++r)
      std::copy_n(edge + r * kWidth, count, out + r * stride + column);
  }
}

template <int Rows, int Vectors>
void multiply_rows(const DenseProduct& job, int64_t first_row, int64_t end_row, int64_t first_column) {
  struct alignas(64) Buffers {
    float b[kDepth * kColumns], a[kDepth * Rows], bias[kColumns];
  };
  const auto buffers = std::make_unique_for_overwrite<Buffers>();
  const int64_t columns = lesser(kColumns, job.columns - first_column);
  std::fill_n(buffers->bias, kColumns, 0.f);
  if (job.bias) std::copy_n(job.bias + first_column, columns, buffers->bias);
  const auto [all_a, row_stride, depth_stride] = job.a;
  for (int64_t first = 0; first < greater<int64_t>(job.depth, 1); first += kDepth) {
    const int64_t depth = lesser(kDepth, job.depth - first);
    const Block block{first_column, columns, first, depth, first == 0, first + depth == job.depth};
    pack_b<Vectors * kLane>(job.b, block, buffers->b);
    for (int64_t row = first_row; row < end_row; row += Rows) {
      const float* a = all_a + row * row_stride + first * depth_stride;
      const int64_t rows = lesser<int64_t>(Rows, end_row - row);
      float* out = job.out + row * job.columns + first_column;
      if (depth_stride == 1 && rows == Rows) {
        const auto strip = [a, stride = row_stride](int r, int64_t k) { return a[r * stride + k]; };
        multiply_strip<Rows, Vectors>(job, strip, buffers->b, block, buffers->bias, out, rows);
        continue;
      }
      float* copy = buffers->a;
      for (int64_t k = 0; k < depth; ++k) {
        if (row_stride == 1 && rows == Rows) {
          memcpy(copy + k * Rows, a + k * depth_stride, Rows * sizeof(float));
        } else {
          for (int r = 0; r < Rows; ++r)
            copy[k * Rows + r] = r < rows ? a[r * row_stride + k * depth_stride] : 0;
        }
      }
      const auto strip = [copy](int r, int64_t k) { return copy[k * Rows + r]; };
      multiply_strip<Rows, Vectors>(job, strip, buffers->b, block, buffers->bias, out, rows);
    }
  }
}

// A long thin product is cut along its depth. The cut depends on the shape alone, so the sums do not
// change with the number of threads.
int64_t count_slices(const DenseProduct& job) {
  const bool thin = !job.bias && !job.relu && job.rows * job.columns <= 2 * kColumns * kColumns;
  return thin && job.depth > job.rows ? lesser<int64_t>(2 * ceil_div(job.depth, 8 * kDepth), 32) : 1;
}

template <int Rows, int Vectors>
void multiply(const DenseProduct& job) {
  const int64_t slices = job.depth < 2 * kDepth ? 1 : count_slices(job), size = job.rows * job.columns;
  const int64_t strips = ceil_div(job.rows, Rows), blocks = ceil_div(job.columns, kColumns);
  const auto partial = std::make_unique_for_overwrite<float[]>((slices - 1) * size);
  const int64_t cost = Rows * lesser(job.columns, kColumns) * (job.depth / slices + 8) / kLane;
  parallel(slices * blocks * strips, cost, [&](int64_t task, int64_t end) {
    while (task < end) {
      const int64_t strip = task % strips, count = lesser(end - task, strips - strip),
                    slice = task / strips / blocks;
      const int64_t first = slice * job.depth / slices;
      DenseProduct part = job;
      part.depth = (slice + 1) * job.depth / slices - first;
      part.a.data += first * job.a.column_stride, part.b.data += first * job.b.row_stride;
      if (slice > 0) part.out = &partial[(slice - 1) * size];
      multiply_rows<Rows, Vectors>(part, strip * Rows, lesser(job.rows, (strip + count) * Rows),
                                   task / strips % blocks * kColumns);
      task += count;
    }
  });
  parallel(slices > 1 ? size : 0, ceil_div(slices, 4), [&](int64_t begin, int64_t end) {
    for (int64_t slice = 0; slice < slices - 1; ++slice) {
      for (int64_t i = begin; i < end; ++i) job.out[i] += partial[slice * size + i];
    }
  });
}

}  // namespace
}  // namespace engage::cpu

void engage::backend::dense_product(const DenseProduct& job) {
  using namespace cpu;
  const int64_t vectors = ceil_div(job.columns, kLane);
  if (vectors == 1) return cpu::multiply<8, 1>(job);
  // Narrow tiles, where the wide ones would be much padding.
  if (kWidest > 2 && vectors < 12 && (vectors - 1) % 4 < 2) return cpu::multiply<8, 2>(job);
  cpu::multiply<kSums / kWidest, kWidest>(job);
}
