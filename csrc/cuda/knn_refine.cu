// Turns the Triton kernel's minima into neighbours, one warp for each point.
#include "cuda/packs.cuh"
#include "cuda/team.cuh"

namespace engage::cuda {
namespace {

// Minima are packed as the bits of a bound that is not negative, with its place in the group in the
// lowest of them. Such words order like the bounds.
constexpr uint32_t kUsedUp = 0x7F800000;  // infinity

ENGAGE_DEVICE float bound_of(uint32_t packed, int block) { return same_bits<float>(packed & ~(block - 1)); }

template <class Word>
ENGAGE_DEVICE Word warp_least(Word word) {
  return warp_reduce(word, [](Word a, Word b) { return lesser(a, b); });
}

// Eight lanes share each candidate, so that together they read whole cache lines of its operand.
constexpr int kSharing = 8, kPerLoad = 8, kPerLane = kMaxBlock / kWarp;

// The packed bounds of a whole group, kPerLane in each lane.
ENGAGE_DEVICE void bound_group(const KnnMinima& job, int64_t point, int64_t first,
                               uint32_t (&packed)[kPerLane]) {
  using Halves = Pack<__half, kPerLoad>;
  const Search& search = job.search;
  const __half* operand = static_cast<const __half*>(job.operand);
  const int64_t depth = job.operand_width;
  float cosines[kPerLane] = {};
  for (int turn = 0; turn < kSharing; ++turn) {
    const __half* others = operand + (first + turn * (kWarp / kSharing) + lane() / kSharing) * depth;
    float sums[kPerLane] = {};
    for (int64_t c = lane() % kSharing * kPerLoad; c < depth; c += kSharing * kPerLoad) {
      const Halves own = Halves::load(operand + point * depth + c);
      ENGAGE_UNROLL
      for (int i = 0; i < kPerLane; ++i) {
        const Halves other = Halves::load(others + (i * kWarp & (job.block - 1)) * depth + c);
        ENGAGE_UNROLL
        for (int h = 0; h < kPerLoad; ++h) sums[i] = fmaf(float(own.at[h]), float(other.at[h]), sums[i]);
      }
    }
    ENGAGE_UNROLL
    for (int i = 0; i < kPerLane; ++i) {
      if (i * kWarp >= job.block) continue;
      const float cosine = warp_reduce(sums[i], Add{}, kSharing);
      if (lane() % kSharing == turn) cosines[i] = cosine;
    }
  }
  ENGAGE_UNROLL
  for (int i = 0; i < kPerLane; ++i) {
    const int place = i * kWarp + lane() % kSharing * (kWarp / kSharing) + lane() / kSharing;
    const int64_t other = first + place;
    packed[i] = kUsedUp;
    if (place >= job.block || other == point) continue;
    const float bound =
        lower_bound(search.terms_of_row(point)[search.anchors()[other]] +
                        search.terms_to_anchor(search.anchors()[point])[other],
                    search.lengths()[point] * search.lengths()[other], cosines[i], job.cosine_error);
    packed[i] = (same_bits<uint32_t>(greater(bound, 0.f)) & ~(job.block - 1)) | place;
  }
}

// For a group whose runner-up could win too. Its best candidate, at `measured`, already had its turn.
template <class T>
ENGAGE_DEVICE void search_group(const KnnMinima& job, int64_t point, int64_t first, uint32_t measured) {
  uint32_t packed[kPerLane];
  bound_group(job, point, first, packed);
  for (uint32_t place = measured;;) {
    uint32_t best = kUsedUp;
    ENGAGE_UNROLL
    for (uint32_t& word : packed) {
      if ((word & (job.block - 1)) == place) word = kUsedUp;
      best = lesser(best, word);
    }
    best = warp_least(best);
    if (!job.search.is_open(point, bound_of(best, job.block))) return;
    place = best & (job.block - 1);
    measure_candidate<T>(WarpTeam{}, job.search, point, first + place);
    __syncwarp();
  }
}

template <class T>
ENGAGE_KERNEL void refine_kernel(const KnnMinima job) {
  constexpr int kGroupsPerLane = kMaxGroups / kWarp;
  const Tile& tile = job.tile;
  const int64_t line = warp_in_grid(), column = line - tile.rows + tile.first_mirrored();
  const bool is_row = line < tile.rows;
  const int64_t point = is_row ? tile.row_begin + line : tile.column_begin + column;
  if (line >= tile.lines() || !job.search.is_query(point)) return;
  const int64_t first_other = is_row ? tile.column_begin : tile.row_begin;
  const int stride = int(is_row ? tile.rows : tile.columns),
            groups = int(is_row ? tile.columns : tile.rows) / job.block;
  const int64_t area = int64_t(stride) * groups;
  const uint32_t* minima = job.minima + (is_row ? line : 2 * area + column);

  uint32_t waiting[kGroupsPerLane];
  ENGAGE_UNROLL
  for (int i = 0; i < kGroupsPerLane; ++i) {
    const int group = i * kWarp + lane();
    waiting[i] = group < groups ? minima[group * stride] : kUsedUp;
  }
  while (true) {
    uint64_t best = UINT64_MAX;
    ENGAGE_UNROLL
    for (int i = 0; i < kGroupsPerLane; ++i)
      best = lesser(best, uint64_t{waiting[i]} << 32 | uint32_t(i * kWarp + lane()));
    best = warp_least(best);
    const uint32_t packed = uint32_t(best >> 32);
    if (!job.search.is_open(point, bound_of(packed, job.block))) return;

    // A group's first turn is for its best candidate, and its second for all the others.
    const int group = int(uint32_t(best));
    const uint32_t least = minima[group * stride], runner_up = minima[area + group * stride];
    const uint32_t place = least & (job.block - 1);
    const int64_t first = first_other + int64_t(group) * job.block;
    if (packed == least) {
      measure_candidate<T>(WarpTeam{}, job.search, point, first + place);
      __syncwarp();
    } else {
      search_group<T>(job, point, first, place);
    }
    ENGAGE_UNROLL
    for (int i = 0; i < kGroupsPerLane; ++i) {
      if (i * kWarp + lane() == group) waiting[i] = packed == least ? runner_up : kUsedUp;
    }
  }
}

}  // namespace
}  // namespace engage::cuda

void engage::backend::knn_refine(const KnnMinima& job, Queue queue) {
  using namespace cuda;
  const auto kernel = job.search.z.type == Real::kFloat32 ? refine_kernel<float> : refine_kernel<double>;
  launch_warps(kernel, job.tile.lines(), job, queue);
}
