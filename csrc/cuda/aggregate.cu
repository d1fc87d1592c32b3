// A thread sums one pack of one row, with several gathers in flight. A hub takes the whole block.
#include "cuda/panels.cuh"

namespace engage::cuda {
namespace {

constexpr int kInFlight = 4, kHubEntries = 48, kLogitLanes = 8;

template <class T, int N>
struct RowSum {
  T at[N], weight;

  ENGAGE_DEVICE void add(T factor, const Pack<T, N>& pack) {
    weight += factor;
    ENGAGE_UNROLL
    for (int i = 0; i < N; ++i) at[i] += factor * pack.at[i];
  }

  ENGAGE_DEVICE void merge(const RowSum& other) {
    weight += other.weight;
    ENGAGE_UNROLL
    for (int i = 0; i < N; ++i) at[i] += other.at[i];
  }
};

// Adds every `step`-th entry of the row from `first` on. `x` points at this thread's pack.
template <class T, int N>
ENGAGE_DEVICE void gather(const Aggregate& job, const Weights<T>& weights, const T* x, const SparseRow& row,
                          int first, int step, RowSum<T, N>& sum) {
  for (int64_t entry = row.begin + first; entry < row.end; entry += kInFlight * step) {
    int32_t columns[kInFlight];
    T values[kInFlight];
    Pack<T, N> packs[kInFlight] = {};
    bool valid = true;
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t wanted = entry + i * step, at = lesser(wanted, row.end - 1);
      const T value = weights.value(at);
      columns[i] = job.columns[at];
      values[i] = wanted < row.end ? value : 0;
      valid &= has_row(job, row, columns[i]);
    }
    ENGAGE_REQUIRE(valid, ENGAGE_BAD_ADJACENCY);
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (values[i] != 0) packs[i] = Pack<T, N>::load(x + row.x_row(columns[i]) * job.width);
    }
    if (weights.scale || weights.terms) {
      ENGAGE_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const T factor = weights.factor(row, columns[i]);
        values[i] = values[i] != 0 ? values[i] * factor : 0;
      }
    }
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) sum.add(values[i], packs[i]);
  }
}

// Strips of rows vary fastest, so that the blocks that run together read the same panel of x.
template <class T, int N>
ENGAGE_KERNEL_OF(LayerBlocks)
void aggregate_kernel(const Aggregate job) {
  struct Shared {
    RowSum<T, N> parts[kLayerThreads];
    bool is_hub[kLayerThreads];
  };
  Shared& shared = block_shared<Shared>();
  const Panels panels(job.width / N);
  const unsigned strips = unsigned(ceil_div(job.rows, panels.slots)), sheet = blockIdx.x / strips;
  const int plane = sheet / panels.count, panel = sheet % panels.count, slot = panels.slot();
  const int64_t first_row = int64_t(blockIdx.x % strips) * panels.slots, column = panels.pack(panel) * N;
  const bool works = panels.has_work(panel), writes = works && first_row + slot < job.rows;
  const Weights<T> weights(job, plane);
  const T* x = job.x.of<T>(plane) + column;

  const SparseRow row = writes ? SparseRow(job, first_row + slot) : SparseRow();
  ENGAGE_REQUIRE(row.valid, ENGAGE_BAD_ADJACENCY);
  RowSum<T, N> sum{};
  if (const T loop = weights.loop(row); loop != 0) {
    sum.add(loop * weights.factor(row, row.id), Pack<T, N>::load(x + row.own * job.width));
  }
  const bool is_hub = row.end - row.begin > kHubEntries, leads = threadIdx.x % panels.across == 0;
  if (leads) shared.is_hub[slot] = is_hub;
  const int hubs = __syncthreads_count(is_hub && leads);
  const bool shares_hubs = hubs > 0 && hubs * 3 <= panels.slots;  // with more, every slot is busy anyway
  if (!shares_hubs || !is_hub) gather(job, weights, x, row, 0, 1, sum);
  for (int owner = 0; shares_hubs && owner < panels.slots; ++owner) {
    if (!shared.is_hub[owner]) continue;
    RowSum<T, N> part{};
    if (works) gather(job, weights, x, SparseRow(job, first_row + owner), slot, panels.slots, part);
    shared.parts[threadIdx.x] = part;
    __syncthreads();
    for (int other = 0; slot == owner && other < panels.slots; ++other) {
      sum.merge(shared.parts[other * panels.across + threadIdx.x % panels.across]);
    }
    __syncthreads();
  }
  if (!writes) return;

  const T* affine = job.affine.of<T>(plane);
  const T scale = row.is_real() ? weights.scale_of(row.id) : 0;
  Pack<T, N> result;
  ENGAGE_UNROLL
  for (int i = 0; i < N; ++i) {
    const T total = sum.at[i];
    result.at[i] =
        scale * (affine ? total * affine[column + i] + sum.weight * affine[job.width + column + i] : total);
  }
  result.store(static_cast<T*>(job.out) + (plane * job.rows + first_row + slot) * job.width + column);
}

template <class T>
ENGAGE_KERNEL_OF(LayerBlocks)
void attention_sums_kernel(const Aggregate job) {
  const int64_t item = (int64_t(blockIdx.x) * kLayerThreads + threadIdx.x) / kLogitLanes;
  const bool works = item < job.planes * job.rows;
  const SparseRow row = works ? SparseRow(job, item % job.rows) : SparseRow();
  const Weights<T> weights(job, works ? item / job.rows : 0);
  bool valid;
  const LogSum<T> part = sum_logits(job, weights, row, threadIdx.x % kLogitLanes, kLogitLanes, valid);
  ENGAGE_REQUIRE(valid, ENGAGE_BAD_ADJACENCY);
  const LogSum<T> sum = warp_reduce(part, Merge{}, kLogitLanes);
  if (works && threadIdx.x % kLogitLanes == 0) static_cast<T*>(job.out)[item] = sum.value();
}

template <class T>
void aggregate(const Aggregate& job, backend::Queue queue) {
  constexpr int kPack = 16 / sizeof(T);
  const bool packed = fits_packs<T>(job.width, job.x.data, job.x.stride * sizeof(T), job.out);
  const Panels panels(job.width / (packed ? kPack : 1));
  launch<LayerBlocks>(packed ? aggregate_kernel<T, kPack> : aggregate_kernel<T, 1>,
                      job.planes * panels.count * ceil_div(job.rows, panels.slots), job, queue);
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

void dense_product(const DenseProduct&) { throw std::runtime_error("on CUDA, cuBLAS multiplies"); }

void aggregate(const Aggregate& job, Queue queue) {
  job.is_double ? cuda::aggregate<double>(job, queue) : cuda::aggregate<float>(job, queue);
}

void attention_sums(const Aggregate& job, Queue queue) {
  using namespace cuda;
  launch<LayerBlocks>(job.is_double ? attention_sums_kernel<double> : attention_sums_kernel<float>,
                      ceil_div(job.planes * job.rows * kLogitLanes, kLayerThreads), job, queue);
}

}  // namespace engage::backend
