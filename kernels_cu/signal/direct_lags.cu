// Few outputs of a long filter, by split-K:  y[i][s] = sum_{j in s} h[j] * x[i + origin + j].
//
// Mapping  One warp per split of the taps and kLags neighbouring outputs. It stages a *chunk* of a
//          row of taps at a time, with its samples. Each lane takes kRun of those taps to all the
//          outputs, and the lanes' sums are added at the end, in a fixed order.
// Cost     One pass over both inputs for every kLags outputs, from the cache after the first.
// Needs    Shared memory of kWarpSlots sums a warp. direct_general.cu then adds up the splits.
#include "common/warp.cuh"
#include "signal/patch.cuh"

namespace cuconv {

// cuconv/_signal/algorithms/direct_lags.py fills this.
template <int kRank>
struct SplitK {
  Divisor chunks[kRank];  // The last axis counts chunks, and the others count taps.
  Divisor items;
  unsigned all_chunks;
  unsigned splits;
};

// Where a chunk's taps and their samples are, for the outputs from `position` on.
template <typename X, typename H, int kRank>
struct Chunk {
  const X* row;
  const H* taps;
  index_t start;  // The chunk's first sample has this index in the row.
  int count;
  bool in_padding = false;

  __device__ Chunk(const X* x, const H* h, const Geometry<kRank>& geometry,
                   const SplitK<kRank>& split_k, const index_t (&position)[kRank], unsigned index,
                   int length) {
    const SignalAxis& inner = geometry.axes[kRank - 1];
    const index_t first = index_t{split_k.chunks[kRank - 1].peel(index)} * length;
    row = x;
    taps = h + first * inner.h_stride;
    start = position[kRank - 1] + inner.origin + first;
    count = clamp_to(inner.k - first, length);
#pragma unroll
    for (int a = kRank - 2; a >= 0; --a) {
      const SignalAxis& axis = geometry.axes[a];
      const index_t j = split_k.chunks[a].peel(index);
      const index_t source = axis.source(position[a] + axis.origin + j, geometry.boundary);
      row += source * axis.x_stride;
      taps += j * axis.h_stride;
      in_padding |= source < 0;
    }
  }

  __device__ index_t source(const Geometry<kRank>& geometry, int index) const {
    return in_padding ? -1 : geometry.axes[kRank - 1].source(start + index, geometry.boundary);
  }
};

// Stages kRun taps a lane, with zeros past the last, and kLags - 1 more samples than that.
template <int kRun, int kLags, typename T, typename W, typename X, typename H, int kRank>
__device__ inline void stage_chunk(T* samples, W* taps, const Chunk<X, H, kRank>& chunk,
                                   const Geometry<kRank>& geometry, T fill) {
  constexpr int kSamples = kWarp * kRun + kLags - 1;
  const SignalAxis& axis = geometry.axes[kRank - 1];
  if (!chunk.in_padding && axis.contains(chunk.start, kSamples)) {
    const X* sample = chunk.row + (chunk.start + lane()) * axis.x_stride;
#pragma unroll
    for (int first = 0; first < kSamples; first += kWarp, sample += kWarp * axis.x_stride) {
      if (first + lane() < kSamples) {
        stage(samples + first + lane(), sample);
      }
    }
  } else {
#pragma unroll 1
    for (int i = lane(); i < kSamples; i += kWarp) {
      if (const index_t source = chunk.source(geometry, i); source < 0) {
        samples[i] = fill;
      } else {
        stage(samples + i, chunk.row + source * axis.x_stride);
      }
    }
  }
  const H* tap = chunk.taps + lane() * axis.h_stride;
#pragma unroll
  for (int round = 0; round < kRun; ++round, tap += kWarp * axis.h_stride) {
    const int j = round * kWarp + lane();
    taps[j] = geometry.template tap<T>(load_or_zero(tap, j < chunk.count));
  }
  wait_for_copies();
}

template <typename X, typename H, typename T, int kRank, int kThreads, int kRun, int kLags,
          int kWarpSlots>
__global__ __launch_bounds__(kThreads) void direct_lags(
    const X* __restrict__ x, const H* __restrict__ h, T* __restrict__ y, T fill,
    const __grid_constant__ Geometry<kRank> geometry,
    const __grid_constant__ SplitK<kRank> split_k) {
  using W = Tap<T, H>;
  constexpr int kLength = kWarp * kRun;
  static_assert(kLags <= kWarp && kLags % kVectorLength<T> == 0 && kRun % kVectorLength<W> == 0,
                "a lane adds up each output, and reads whole vectors");
  static_assert(kWarpSlots >= greater(2 * kLength + kLags, kLags * (kWarp + 1)),
                "the slots hold a chunk, and then every lane's sums");
  T* const samples = shared_memory<T>() + warp() * kWarpSlots;
  W* const taps = reinterpret_cast<W*>(samples + kLength + kLags);
  const SignalAxis& axis = geometry.axes[kRank - 1];

  // Warps that read the same chunks run together.
  unsigned split = blockIdx.x * (kThreads / kWarp) + warp();
  Item<kRank> item = geometry.locate(split_k.items.peel(split));
  if (split >= split_k.splits) {
    return;
  }
  item.tile[kRank - 1] *= kLags;
  const auto chunk_at = [&](unsigned index) {
    return Chunk<X, H, kRank>(x + item.offset.x, h + item.offset.h, geometry, split_k, item.tile,
                              index, kLength);
  };

  T sums[1][kLags] = {};
#pragma unroll 1
  for (unsigned index = split; index < split_k.all_chunks; index += split_k.splits) {
    stage_chunk<kRun, kLags>(samples, taps, chunk_at(index), geometry, fill);
    __syncwarp();
    apply_patch<1, kRun, 0, 0, 0>(sums, samples + lane() * kRun, taps + lane() * kRun);
    __syncwarp();
  }
#pragma unroll
  for (int lag = 0; lag < kLags; ++lag) {
    samples[lag * (kWarp + 1) + lane()] = sums[0][lag];
  }
  __syncwarp();
  if (lane() >= clamp_to(axis.m - item.tile[kRank - 1], kLags)) {
    return;
  }
  T total{};
#pragma unroll
  for (int other = 0; other < kWarp; ++other) {
    total = total + samples[lane() * (kWarp + 1) + other];
  }

  if (!is_finite(total)) {  // Perhaps from the padding's zeros, so add again without them.
    total = T{};
#pragma unroll 1
    for (unsigned index = split; index < split_k.all_chunks; index += split_k.splits) {
      const auto chunk = chunk_at(index);
#pragma unroll 1
      for (int j = 0; j < chunk.count; ++j) {
        const index_t source = chunk.source(geometry, j + lane());
        if (source >= 0 || geometry.boundary != Boundary::kZero) {
          const T sample = source < 0 ? fill : convert<T>(chunk.row[source * axis.x_stride]);
          total =
              multiply_add(geometry.template tap<T>(chunk.taps[j * axis.h_stride]), sample, total);
        }
      }
    }
  }
  y[item.offset.y + geometry.output_offset(item.tile) + lane() * axis.y_stride + split] =
      geometry.template output<T>(total);
}

}  // namespace cuconv
