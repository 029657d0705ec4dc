// The sum of weight_gradient.cu for narrow groups, as in depthwise layers, where a GEMM's tile
// would be nearly empty. A *pair* is an output channel and one input channel of its group.
//
// Mapping  A block takes kPairs pairs, a tile of taps and a split of the positions. Each thread has
//          a sum for each tap, and walks over *patches*: runs of positions down the last axis but
//          one, whose windows overlap, each a vector wide. It writes  partials[split][tap][pair]
//          for reduce_partials.cu.
// Cost     A 7x7 filter has four multiply-adds to each load, which the cache serves.
// Needs    Real numbers; at least kRun positions on that axis; fewer than 2^31 positions; shared
//          memory for each warp's sums; aligned vectors that lie wholly inside or outside x.
#include "common/divisor.cuh"
#include "common/vector.cuh"
#include "common/warp.cuh"

namespace cuconv {

constexpr int kDirectThreads = 256;

// cuconv/_layers/algorithms/gradient_direct.py fills these. Strides count bytes.
struct PatchAxis {
  index_t x_stride;
  index_t g_stride;
  Divisor patches;
  Divisor tap_tiles;
  unsigned taps;
  unsigned positions;
  unsigned samples;
  int step;
  int dilation;
  int origin;
};

template <int kRank>
struct PatchSum {
  PatchAxis axes[kRank];
  index_t x_channel_stride;
  index_t g_channel_stride;
  Divisor ins;  // The channels are those of one group.
  Divisor outs;
  Divisor pair_tiles;
  unsigned pairs;
  unsigned patches;
  unsigned split_patches;
};

// A tile has kRows by kColumns taps. Each position of a run starts kStep taps after the one before.
// With kDense, the samples under neighbouring columns are neighbours in memory.
// Only then may kWidth positions lie side by side, whose window begins kLead samples into a vector.
template <int kOwnRows, int kOwnColumns, int kOwnRun, int kOwnStep, bool kOwnDense, int kOwnWidth,
          int kOwnLead>
struct Patch {
  static constexpr int kRows = kOwnRows, kColumns = kOwnColumns, kRun = kOwnRun, kStep = kOwnStep;
  static constexpr bool kDense = kOwnDense;
  static constexpr int kWidth = kOwnWidth, kLead = kOwnLead;
};

// Converts a vector of kWidth elements, or gives zeros.
template <int kWidth, typename T, typename E>
__device__ __forceinline__ void load_run(T* values, const E* source, bool present = true) {
  const auto vector = load_or_zero(reinterpret_cast<const Vector<E, kWidth>*>(source), present);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    values[i] = convert<T>(vector.items[i]);
  }
}

// Adds one patch. `first_taps` are the tile's, and `x` and `g` are at this thread's channels.
template <typename Shape, typename E, typename T, int kRank>
__device__ __forceinline__ void add_patch(T (&sums)[Shape::kRows][Shape::kColumns], const E* x,
                                          const E* g, const PatchAxis (&axes)[kRank],
                                          const unsigned (&first_taps)[kRank], unsigned patch) {
  constexpr int kDown = kRank - 2, kAcross = kRank - 1, kWidth = Shape::kWidth;
  int corner[kRank];
  unsigned repeated = 0;
  bool inside = true;
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    unsigned position = a > 0 ? axes[a].patches.peel(patch) : patch;
    if (a == kDown) {  // The last run moves back. One that stuck out would spread a NaN of x.
      const unsigned wanted = position * Shape::kRun;
      position = lesser(wanted, axes[a].positions - Shape::kRun);
      repeated = wanted - position;
    }
    position *= a == kAcross ? kWidth : 1;
    corner[a] = axes[a].origin + position * axes[a].step + first_taps[a] * axes[a].dilation;
    corner[a] -= a == kAcross ? Shape::kLead : 0;
    inside &= a >= kDown || static_cast<unsigned>(corner[a]) < axes[a].samples;
    x = add_bytes(x, corner[a] * axes[a].x_stride);
    g = add_bytes(g, position * axes[a].g_stride);
  }
  const auto holds = [&](int a, unsigned taps) {
    return corner[a] + taps * axes[a].dilation < axes[a].samples;
  };

  T factors[Shape::kRun][kWidth];
#pragma unroll
  for (unsigned i = 0; i < Shape::kRun; ++i) {
    load_run<kWidth>(factors[i], g);
    g = opaque(add_bytes(g, axes[kDown].g_stride));
  }
  const index_t pitch = Shape::kDense ? sizeof(E) : axes[kAcross].dilation * axes[kAcross].x_stride;
#pragma unroll
  for (int row = 0; row < (Shape::kRun - 1) * Shape::kStep + Shape::kRows; ++row) {
    const bool has_row = inside & holds(kDown, row);
    constexpr int kWindow = round_up(Shape::kLead + kWidth + Shape::kColumns - 1, kWidth);
    T window[kWindow];
#pragma unroll
    for (int column = 0; column < kWindow; column += kWidth) {
      load_run<kWidth>(window + column, add_bytes(x, column * pitch),
                       has_row & holds(kAcross, column));
    }
#pragma unroll
    for (int i = 0; i < Shape::kRun; ++i) {
      const int tap = row - i * Shape::kStep;
      // A factor of zero for a repeated position would make NaN of an infinite sample.
      if (tap >= 0 && tap < Shape::kRows && i >= repeated) {
#pragma unroll
        for (int place = 0; place < kWidth; ++place) {
#pragma unroll
          for (int column = 0; column < Shape::kColumns; ++column) {
            sums[tap][column] += factors[i][place] * window[Shape::kLead + place + column];
          }
        }
      }
    }
    x = opaque(add_bytes(x, axes[kDown].dilation * axes[kDown].x_stride));
  }
}

template <typename E, typename T, int kRank, typename Shape, int kPairs, int kMinBlocks>
__global__ __launch_bounds__(kDirectThreads, kMinBlocks) void direct_gradient(
    const E* __restrict__ x, const E* __restrict__ g, T* __restrict__ partials,
    const __grid_constant__ PatchSum<kRank> sum) {
  static_assert(kRank >= 2 && kWarp % kPairs == 0, "a patch has two axes, and a warp whole tiles");
  constexpr int kRows = Shape::kRows, kColumns = Shape::kColumns;
  unsigned split = blockIdx.x, first_taps[kRank];
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    const int side = a == kRank - 1 ? kColumns : a == kRank - 2 ? kRows : 1;
    first_taps[a] = sum.axes[a].tap_tiles.peel(split) * side;
  }
  const unsigned pair = sum.pair_tiles.peel(split) * kPairs + threadIdx.x % kPairs;
  unsigned group = pair;
  const unsigned in = sum.ins.peel(group);
  g = add_bytes(g, group * sum.g_channel_stride);
  sum.outs.peel(group);
  x = add_bytes(x, (group * sum.ins.value + in) * sum.x_channel_stride);

  T sums[kRows][kColumns] = {};
  const unsigned first = split * sum.split_patches;
  const unsigned end = pair < sum.pairs ? lesser(first + sum.split_patches, sum.patches) : 0;
#pragma unroll 1
  for (unsigned p = first + threadIdx.x / kPairs; p < end; p += kDirectThreads / kPairs) {
    add_patch<Shape>(sums, x, g, sum.axes, first_taps, p);
  }

  // Shared memory holds the warps' accumulators as [warp][tap][pair].
  constexpr int kTileAccumulators = kRows * kColumns * kPairs;
  T* const of_warps = shared_memory<T>();
#pragma unroll
  for (int tap = 0; tap < kRows * kColumns; ++tap) {
    const T total = sum_of_warp<kPairs>(sums[tap / kColumns][tap % kColumns]);
    if (lane() < kPairs) {
      of_warps[warp() * kTileAccumulators + tap * kPairs + lane()] = total;
    }
  }
  __syncthreads();

  const PatchAxis &down = sum.axes[kRank - 2], &across = sum.axes[kRank - 1];
  index_t plane = split;
#pragma unroll
  for (int a = 0; a < kRank - 2; ++a) {
    plane = plane * sum.axes[a].taps + first_taps[a];
  }
  for (unsigned i = threadIdx.x; i < kTileAccumulators; i += kDirectThreads) {
    T total = 0;
#pragma unroll
    for (int w = 0; w < kDirectThreads / kWarp; ++w) {
      total += of_warps[w * kTileAccumulators + i];
    }
    const unsigned row = first_taps[kRank - 2] + i / kPairs / kColumns;
    const unsigned column = first_taps[kRank - 1] + i / kPairs % kColumns;
    if (row < down.taps && column < across.taps && pair < sum.pairs) {
      partials[((plane * down.taps + row) * across.taps + column) * sum.pairs + pair] = total;
    }
  }
}

}  // namespace cuconv
