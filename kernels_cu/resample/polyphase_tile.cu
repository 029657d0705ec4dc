// Resampling of long rows from shared memory; see rows.cuh.
//
// The taps repeat after a *cycle* of `period` outputs, which moves on by `advance` samples. A
// tile's samples are staged in `advance` planes, by their remainder. One phase of consecutive
// cycles then reads consecutive samples of a plane, as an ordinary filter does.
//
// Mapping  One block per tile of phases and cycles. A thread has one phase of kCycles cycles,
//          and one share of the planes. The shares are added up on the way to y.
// Cost     A tap is loaded once for kCycles products. Where a plane has several taps, a window of
//          samples also serves kPatch of them.
// Needs    Shared memory for the taps, and after them for the samples or the sums.
#include "common/divisor.cuh"
#include "resample/rows.cuh"

namespace cuconv {

struct Tiling {
  index_t period;
  int phase_taps;  // The most.
  int samples;
  int pitch;       // Between planes.
  int taps_bytes;  // Rounded up.
  int threads;
  int shares;
  Divisor advance;
  Divisor phases;  // Of a tile.
  Divisor groups;  // Of kCycles cycles, in a tile.
  Divisor phase_tiles;
};

// Adds the taps of one plane from `tap` on, `step` apart. The first meets window[0].
template <int kPatch, int kCycles, typename T, typename A>
__device__ __forceinline__ void add_plane(T (&sums)[kCycles], const T* window, const A* taps,
                                          int tap, int step, int count) {
#pragma unroll 1
  for (; tap + (kPatch - 1) * step < count; tap += kPatch * step, window -= kPatch) {
    T samples[kCycles + kPatch - 1];
#pragma unroll
    for (int i = 0; i < kCycles + kPatch - 1; ++i) {
      samples[i] = window[i - (kPatch - 1)];
    }
#pragma unroll
    for (int j = 0; j < kPatch; ++j) {
      const A factor = taps[tap + j * step];
#pragma unroll
      for (int i = 0; i < kCycles; ++i) {
        sums[i] = multiply_add(factor, samples[i + kPatch - 1 - j], sums[i]);
      }
    }
  }
  if constexpr (kPatch > 1) {
    add_plane<kPatch / 2>(sums, window, taps, tap, step, count);
  }
}

template <typename X, typename T>
__device__ inline void stage_samples(T* planes, const X* row, index_t first, const Rows& rows,
                                     T fill, const Tiling& tiling) {
  const auto slot = [&](unsigned index) {
    const unsigned plane = tiling.advance.peel(index);
    return planes + (plane * tiling.pitch + index);
  };
  if (first < 0 || first + tiling.samples > rows.n) {
    for (int i = threadIdx.x; i < tiling.samples; i += tiling.threads) {
      *slot(i) = sample_at(row, rows, fill, first + i);
    }
    return;
  }
  const X* source = row + (first + threadIdx.x) * rows.stride;
#pragma unroll 4
  for (int i = threadIdx.x; i < tiling.samples; i += tiling.threads) {
    if constexpr (kSame<X, T>) {
      copy_async(slot(i), source);
    } else {
      *slot(i) = convert<T>(*source);
    }
    source += tiling.threads * rows.stride;
  }
}

template <typename X, typename H, typename T, int kCycles, int kPatch, int kMaxThreads>
__global__ __launch_bounds__(kMaxThreads) void polyphase_tile(
    const X* __restrict__ x, const H* __restrict__ h, T* __restrict__ y, const T fill,
    const __grid_constant__ Rows rows, const Divisor inner, const Divisor cycle_tiles,
    const __grid_constant__ Filter filter, const __grid_constant__ Tiling tiling) {
  static_assert(kCycles % 2 == 1, "an odd stride keeps neighbouring groups on different banks");
  const int tile_cycles = tiling.groups.value * kCycles;
  // Blocks that read the same sectors are neighbours, and so find them in the cache.
  unsigned outer = blockIdx.x;
  const unsigned column = inner.peel(outer);
  const int first_phase = tiling.phase_tiles.peel(outer) * tiling.phases.value;
  const index_t first_output =
      index_t{cycle_tiles.peel(outer)} * tile_cycles * tiling.period + first_phase;
  const index_t position = rows.shift + first_output * filter.down;
  const index_t newest = position / filter.up;

  Tap<H, T>* const taps = shared_memory<Tap<H, T>>();
  T* const planes = reinterpret_cast<T*>(shared_memory<char>() + tiling.taps_bytes);
  x += outer * rows.outer_stride + column * rows.inner_stride;
  stage_samples(planes, x, newest - (tiling.phase_taps - 1), rows, fill, tiling);
#pragma unroll 4
  for (int i = threadIdx.x; i < filter.taps; i += tiling.threads) {
    taps[i] = tap_at<T>(h, filter, i);
  }

  unsigned share = threadIdx.x;
  const unsigned phase = tiling.phases.peel(share);
  const unsigned group = tiling.groups.peel(share);
  const unsigned up = filter.up;
  const unsigned own_position = position - newest * up + phase * filter.down;
  const int count = filter.taps;
  const int advance = tiling.advance.value;
  wait_for_copies();
  __syncthreads();

  T sums[kCycles] = {};
  const int top = tiling.phase_taps - 1 + own_position / up;
  int tap = own_position % up + share * up;
#pragma unroll 1
  for (int t = share; t < advance && tap < count; t += tiling.shares, tap += tiling.shares * up) {
    unsigned slot = top - t;
    const unsigned plane = tiling.advance.peel(slot);
    const T* const window = planes + (plane * tiling.pitch + slot + group * kCycles);
    add_plane<kPatch>(sums, window, taps, tap, advance * up, count);
  }
  __syncthreads();

  const int phases = tiling.phases.value;
  const int outputs = tile_cycles * phases;
#pragma unroll
  for (int i = 0; i < kCycles; ++i) {
    planes[share * outputs + (group * kCycles + i) * phases + phase] = sums[i];
  }
  __syncthreads();
  y += (outer * rows.m + first_output) * rows.inner + column;
  const int outputs_left = clamp_to(rows.m - first_output, 1 << 30);
  const int period = tiling.period;
  for (int i = threadIdx.x; i < outputs; i += tiling.threads) {
    T sum = planes[i];
#pragma unroll 1
    for (int other = 1; other < tiling.shares; ++other) {
      sum = sum + planes[other * outputs + i];
    }
    unsigned cycle = i;
    const int place = tiling.phases.peel(cycle);
    const int output = cycle * period + place;
    if (first_phase + place < period && output < outputs_left) {
      y[output * rows.inner] = sum;
    }
  }
}

}  // namespace cuconv
