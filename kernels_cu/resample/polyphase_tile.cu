// Resampling of long rows from shared memory; see rows.cuh.
//
// The taps repeat after a *cycle* of `period` outputs, which moves on by `advance` samples. A
// tile's samples are staged in `advance` planes, by their remainder. One phase of consecutive
// cycles then reads consecutive samples of a plane, as an ordinary filter does.
//
// Mapping  One block per tile of phases and cycles. A thread has one phase of kCycles cycles,
//          and one share of the planes.
// Cost     A tap is loaded once for kCycles products. Where a plane has several taps, a window of
//          samples also serves kPatch of them.
// Needs    Shared memory for the taps, and after them for the samples or the sums.
#include "common/divisor.cuh"
#include "common/vector.cuh"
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

// Adds kPatch taps, `step` apart. The first meets window[0], and each next the sample before.
template <int kPatch, int kCycles, typename T, typename A>
__device__ __forceinline__ void add_patch(T (&sums)[kCycles], const T* window, const A* taps,
                                          int step) {
  T samples[kCycles + kPatch - 1];
#pragma unroll
  for (int i = 0; i < kCycles + kPatch - 1; ++i) {
    samples[i] = window[i - (kPatch - 1)];
  }
#pragma unroll
  for (int j = 0; j < kPatch; ++j) {
    const A factor = taps[j * step];
#pragma unroll
    for (int i = 0; i < kCycles; ++i) {
      sums[i] = multiply_add(factor, samples[i + kPatch - 1 - j], sums[i]);
    }
  }
}

// Adds the taps of one plane from `tap` on, in ever smaller patches.
template <int kPatch, int kCycles, typename T, typename A>
__device__ __forceinline__ void add_plane(T (&sums)[kCycles], const T* window, const A* taps,
                                          int tap, int step, int count) {
#pragma unroll 1
  for (; tap + (kPatch - 1) * step < count; tap += kPatch * step, window -= kPatch) {
    add_patch<kPatch>(sums, window, taps + tap, step);
  }
  if constexpr (kPatch > 1) {
    add_plane<kPatch / 2>(sums, window, taps, tap, step, count);
  }
}

template <typename T, typename S>
__device__ inline void store_converted(T* target, S value) {
  *target = convert<T>(value);
}

// The block copies `count` elements, each to its `slot`.
template <typename S, typename Slot>
__device__ __forceinline__ void stage(const Slot& slot, const S* source, index_t stride, int count,
                                      int threads) {
  constexpr int kBatch = 4;
  const index_t step = threads * stride * sizeof(S);
  source += threadIdx.x * stride;
#pragma unroll 1
  for (int first = threadIdx.x; first < count; first += kBatch * threads) {
    S values[kBatch];
#pragma unroll
    for (int j = 0; j < kBatch; ++j, source = opaque(add_bytes(source, step))) {
      const int i = first + j * threads;
      if constexpr (!kSame<decltype(slot(0)), S*>) {
        values[j] = load_or_zero(source, i < count);
      } else if (i < count) {
        copy_async(slot(i), source);
      }
    }
    if constexpr (!kSame<decltype(slot(0)), S*>) {
#pragma unroll
      for (int j = 0; j < kBatch && first + j * threads < count; ++j) {
        store_converted(slot(first + j * threads), values[j]);
      }
    }
  }
}

template <typename X, typename T>
__device__ inline void stage_samples(T* planes, const X* row, index_t first, const Rows& rows,
                                     T fill, const Tiling& tiling) {
  // Sample i lies at (i % advance) * pitch + i / advance.
  const int wrap = 1 - tiling.advance.value * tiling.pitch;
  const auto slot = [&](int i) {
    unsigned quotient = i;
    tiling.advance.peel(quotient);
    return planes + (i * tiling.pitch + static_cast<int>(quotient) * wrap);
  };
  if (first >= 0 && first + tiling.samples <= rows.n) {
    return stage(slot, row + first * rows.stride, rows.stride, tiling.samples, tiling.threads);
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < tiling.samples; i += tiling.threads) {
    *slot(i) = sample_at(row, rows, fill, first + i);
  }
}

// Every block needs them all, so they go in whole cells where they can.
template <typename A, typename H>
__device__ inline void stage_taps(A* taps, const H* h, const Filter& filter, int threads) {
  using Cell = Vector<A, kVectorLength<A>>;
  const bool in_cells = kSame<A, H> && filter.stride == 1 && is_aligned<kVectorLength<H>>(h);
  const int count = filter.taps;
  const int cells = in_cells ? count / kVectorLength<A> : 0;
  const int done = cells * kVectorLength<A>;
  stage([&](int i) { return reinterpret_cast<Cell*>(taps) + i; }, reinterpret_cast<const Cell*>(h),
        1, cells, threads);
  stage([&](int i) { return taps + done + i; }, h + done, filter.stride, count - done, threads);
}

template <typename X, typename H, typename T, int kCycles, int kPatch, int kMaxThreads>
__global__ __launch_bounds__(kMaxThreads, 1) void polyphase_tile(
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
  stage_taps(taps, h, filter, tiling.threads);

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
  const T* const own_planes = planes + group * kCycles;
  int tap = own_position % up + share * up;
  // With no patches, a share is any of the taps, whatever their plane.
#pragma unroll 1
  for (int t = share; (kPatch == 1 || t < advance) && tap < count;
       t += tiling.shares, tap += tiling.shares * up) {
    unsigned slot = top - t;
    const unsigned plane = tiling.advance.peel(slot);
    const T* const window = own_planes + (plane * tiling.pitch + slot);
    if constexpr (kPatch == 1) {
      add_patch<1>(sums, window, taps + tap, 0);
    } else {
      add_plane<kPatch>(sums, window, taps, tap, advance * up, count);
    }
  }

  y += (outer * rows.m + first_output) * rows.inner + column;
  const int outputs_left = clamp_to(rows.m - first_output, 1 << 30);
  const int period = tiling.period;
  const int phases = tiling.phases.value;
  const unsigned y_stride = rows.inner * sizeof(T);
  const auto store = [&](int cycle, int place, T sum) {
    const int output = cycle * period + place;
    store_whole(add_strides(y, output, y_stride), filter.amplify(sum),
                first_phase + place < period && output < outputs_left);
  };
  if (tiling.shares == 1 && phases * sizeof(T) >= 64) {  // Neighbouring lanes fill sectors of y.
#pragma unroll
    for (int i = 0; i < kCycles; ++i) {
      store(group * kCycles + i, phase, sums[i]);
    }
    return;
  }

  const int outputs = tile_cycles * phases;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kCycles; ++i) {
    planes[share * outputs + (group * kCycles + i) * phases + phase] = sums[i];
  }
  __syncthreads();
  const auto store_in_order = [&](unsigned i, T sum) {
    const int place = tiling.phases.peel(i);
    store(i, place, sum);
  };
  if (tiling.shares == 1) {
#pragma unroll
    for (int j = 0; j < kCycles; ++j) {
      store_in_order(threadIdx.x + j * tiling.threads, planes[threadIdx.x + j * tiling.threads]);
    }
    return;
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < outputs; i += tiling.threads) {
    T sum = planes[i];
#pragma unroll 1
    for (int other = 1; other < tiling.shares; ++other) {
      sum = sum + planes[other * outputs + i];
    }
    store_in_order(i, sum);
  }
}

}  // namespace cuconv
