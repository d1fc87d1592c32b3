// A block sums one panel of one piece, and then adds up its threads in a fixed order.
#include "cuda/panels.cuh"

namespace engage::cuda {
namespace {

template <Sweep kind, int N>
ENGAGE_KERNEL_OF(LayerBlocks)
void sweep_kernel(const SweepRows job) {
  using Floats = Pack<float, N>;
  using Sum =
      std::conditional_t<kind == Sweep::kGate, float, double>;  // a gated sum is only a bias's gradient
  constexpr int kInFlight = kind == Sweep::kMoments ? 8 : kind == Sweep::kGradient ? 4 : 3;
  struct Parts {
    Sum of[2 * N][kLayerThreads + 1];
  };
  Parts& parts = block_shared<Parts>();
  const Panels panels(job.width / N);
  const unsigned task = blockIdx.x / panels.count, count = unsigned(job.pieces.count());
  const int panel = blockIdx.x % panels.count;
  const int64_t width = job.width, view = task / count, column = panels.pack(panel) * N;
  const Pieces::Piece piece = job.pieces.at(task % count);
  const bool works = panels.has_work(panel), is_padding = piece.graph == job.pieces.graphs;
  const int64_t base = view * job.pieces.rows * width + column;

  Sum first[N] = {}, second[N] = {};
  if (works && is_padding && kind == Sweep::kGate) {
    for (int64_t row = piece.begin + panels.slot(); row < piece.end; row += panels.slots) {
      Floats{}.store(job.gated + base + row * width);
    }
  } else if (works && !is_padding) {
    Floats shared{}, gates[4];
    if (job.graph_grad) {
      shared = Floats::load(job.graph_grad + (view * job.pieces.graphs + piece.graph) * width + column);
    }
    ENGAGE_UNROLL
    for (int i = 0; i < 4 * N; ++i) {
      gates[i / N].at[i % N] =
          job.gates ? job.gates[(view * 4 + i / N) * width + column + i % N] : float(i < N);
    }
    for (int64_t row = piece.begin + panels.slot(); row < piece.end; row += kInFlight * panels.slots) {
      Floats x[kInFlight] = {}, grads[kInFlight] = {};
      ENGAGE_UNROLL
      for (int r = 0; r < kInFlight; ++r) {
        if (row + r * panels.slots >= piece.end) continue;
        const int64_t at = base + (row + r * panels.slots) * width;
        x[r] = Floats::load(job.x + at);
        if (kind != Sweep::kMoments && job.grad) grads[r] = Floats::load(job.grad + at);
      }
      ENGAGE_UNROLL
      for (int r = 0; r < kInFlight; ++r) {
        if (row + r * panels.slots >= piece.end) continue;
        ENGAGE_UNROLL
        for (int i = 0; i < N; ++i) {
          const float own = x[r].at[i], d = kind == Sweep::kMoments ? own : grads[r].at[i] + shared.at[i];
          if constexpr (kind == Sweep::kGate) {
            grads[r].at[i] = gate(d, own, gates[0].at[i], gates[1].at[i], gates[2].at[i], gates[3].at[i]);
            first[i] += grads[r].at[i];
          } else {
            first[i] += d, second[i] += double(d) * own;
          }
        }
        if (kind == Sweep::kGate) grads[r].store(job.gated + base + (row + r * panels.slots) * width);
      }
    }
  }

  ENGAGE_UNROLL
  for (int i = 0; i < N; ++i) parts.of[i][threadIdx.x] = first[i], parts.of[N + i][threadIdx.x] = second[i];
  __syncthreads();
  const int panel_width = panels.across * N;
  const int busy_slots = int(lesser<int64_t>(panels.slots, piece.end - piece.begin));
  for (int cell = threadIdx.x; cell < 2 * panel_width; cell += kLayerThreads) {
    const int which = cell / panel_width, own = cell % panel_width;
    if (panel * panel_width + own >= width) continue;
    double total = 0;
    for (int slot = 0; slot < busy_slots; ++slot)
      total += parts.of[which * N + own % N][slot * panels.across + own / N];
    job.sums[(int64_t(task) * 2 + which) * width + panel * panel_width + own] = total;
  }
}

// Few columns to a block, so that many threads share each long column.
constexpr int kSummedColumns = 8, kSummingSlots = kLayerThreads / kSummedColumns;

ENGAGE_KERNEL_OF(LayerBlocks) void sum_pieces_kernel(const SumPieces job) {
  constexpr int kInFlight = 8;
  struct Parts {
    double of[kSummingSlots][kSummedColumns];
  };
  Parts& parts = block_shared<Parts>();
  const unsigned panels = unsigned(ceil_div(job.columns, kSummedColumns)), group = blockIdx.x / panels;
  const int slot = threadIdx.x / kSummedColumns, own = threadIdx.x % kSummedColumns;
  const int64_t column = int64_t(blockIdx.x % panels) * kSummedColumns + own;
  double total = 0;
  for (int64_t first = slot; column < job.columns && first < job.count; first += kInFlight * kSummingSlots) {
    double some[kInFlight];
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int64_t piece = first + i * kSummingSlots;
      some[i] = piece < job.count ? job.sums[(group * job.count + piece) * job.stride + column] : 0;
    }
    ENGAGE_UNROLL
    for (int i = 0; i < kInFlight; ++i) total += some[i];
  }
  parts.of[slot][own] = total;
  __syncthreads();
  if (slot > 0 || column >= job.columns) return;
  for (int other = 1; other < kSummingSlots; ++other) total += parts.of[other][own];
  job.put(group, column, total);
}

template <class Job>
ENGAGE_KERNEL_OF(LayerBlocks)
void cells_kernel(const Job job) {
  const int64_t cell = int64_t(blockIdx.x) * kLayerThreads + threadIdx.x;
  if (cell < job.rows * job.width) job(cell / job.width, cell % job.width);
}

template <class Job>
void launch_cells(const Job& job, backend::Queue queue) {
  launch<LayerBlocks>(cells_kernel<Job>, ceil_div(job.rows * job.width, kLayerThreads), job, queue);
}

template <int N>
void sweep_rows(const SweepRows& job, backend::Queue queue) {
  const auto kernel = job.kind == Sweep::kMoments    ? sweep_kernel<Sweep::kMoments, N>
                      : job.kind == Sweep::kGradient ? sweep_kernel<Sweep::kGradient, N>
                                                     : sweep_kernel<Sweep::kGate, N>;
  launch<LayerBlocks>(kernel, job.views * job.pieces.count() * Panels(job.width / N).count, job, queue);
}

}  // namespace
}  // namespace engage::cuda

namespace engage::backend {

void sweep_rows(const SweepRows& job, Queue queue) {
  const bool packed = cuda::fits_packs<float>(job.width, job.x, job.grad, job.graph_grad, job.gated);
  packed ? cuda::sweep_rows<4>(job, queue) : cuda::sweep_rows<1>(job, queue);
}

void sum_pieces(const SumPieces& job, Queue queue) {
  using namespace cuda;
  launch<LayerBlocks>(sum_pieces_kernel, job.groups * ceil_div(job.columns, kSummedColumns), job, queue);
}

void for_each_cell(const Normalize& job, Queue queue) { cuda::launch_cells(job, queue); }
void for_each_cell(const NormGradient& job, Queue queue) { cuda::launch_cells(job, queue); }
void for_each_cell(const Readout& job, Queue queue) { cuda::launch_cells(job, queue); }

}  // namespace engage::backend
