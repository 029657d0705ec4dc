// Resampling of long rows from shared memory; see rows.cuh.
//
// A tile's samples are staged plane by plane (planes.cuh).
//
// Mapping  One block per tile of phases and cycles. A thread has one phase of kCycles cycles, and
//          one split of the planes; or a *bundle* of kBundle neighbouring phases.
// Cost     A tap is loaded once for kCycles products. Where a plane has several taps, a window of
//          samples also serves kPatch of them. Otherwise a sample can serve a whole bundle.
// Needs    Shared memory for the taps, and after them for the samples or the sums.
#include "common/divisor.cuh"
#include "common/vector.cuh"
#include "resample/planes.cuh"

namespace cuconv {

struct Tiling {
  index_t period;
  int phase_taps;  // No phase has more taps.
  int reach;       // The most samples that a bundle reads in one cycle.
  int samples;
  int pitch;       // The planes lie this far apart.
  int taps_bytes;  // The taps' size is rounded up to whole vectors.
  int threads;
  int splits;
  Divisor advance;
  Divisor phases;  // A tile has this many phases.
  Divisor bundles;
  Divisor groups;  // A tile has this many groups of kCycles cycles.
  Divisor phase_tiles;

  // Sample i lies at (i % advance) * pitch + i / advance.
  __device__ int slot(unsigned i) const {
    unsigned quotient = i;
    advance.peel(quotient);
    return i * pitch + quotient * (1 - advance.value * pitch);
  }
};

// Adds one split of the taps of the phase at `position`, which counts from the tile's first sample.
template <int kPatch, int kCycles, typename T, typename A>
__device__ __forceinline__ void add_phase(T (&sums)[kCycles], const T* planes, const A* taps,
                                          unsigned position, int split, const Filter& filter,
                                          const Tiling& tiling) {
  const unsigned up = filter.up;
  const int count = filter.taps;
  const int advance = tiling.advance.value;
  const int newest = tiling.phase_taps - 1 + position / up;
  int tap = position % up + split * up;
  // With no patches, a split is any of the taps, whatever their plane.
#pragma unroll 1
  for (int t = split; (kPatch == 1 || t < advance) && tap < count;
       t += tiling.splits, tap += tiling.splits * up) {
    const T* const window = planes + tiling.slot(newest - t);
    if constexpr (kPatch == 1) {
      add_patch<1>(sums, window, taps + tap, 0);
    } else {
      add_plane<kPatch>(sums, window, taps, tap, advance * int(up), count);
    }
  }
}

// Adds every tap of the bundle whose first phase is at `position`. Each lane goes round its samples
// from one whose index is a multiple of `reach`. Neighbours thus read the same sample at once,
// where they would otherwise be several planes apart, and conflict on the banks.
template <int kBundle, int kCycles, typename T, typename A>
__device__ __forceinline__ void add_bundle(T (&sums)[kBundle][kCycles], const T* planes,
                                           const A* taps, unsigned position, const Filter& filter,
                                           const Tiling& tiling) {
  const unsigned up = filter.up, down = filter.down, count = filter.taps;
  const unsigned end = position / up + tiling.reach;
  unsigned index = end - 1 - (end - 1) % tiling.reach;
#pragma unroll 1
  for (int left = tiling.reach; left > 0; --left) {
    const T* const window = planes + tiling.slot(index);
    T samples[kCycles];
#pragma unroll
    for (int i = 0; i < kCycles; ++i) {
      samples[i] = window[i];
    }
    const unsigned first_tap = position + (tiling.phase_taps - 1 - index) * up;
    A factors[kBundle];
#pragma unroll
    for (int j = 0; j < kBundle; ++j) {
      factors[j] = taps[lesser(first_tap + j * down, count - 1)];
    }
#pragma unroll
    for (int j = 0; j < kBundle; ++j) {
      const bool is_tap = first_tap + j * down < count;  // A zero in its place would spread a NaN.
#pragma unroll
      for (int i = 0; i < kCycles; ++i) {
        sums[j][i] = is_tap ? multiply_add(factors[j], samples[i], sums[j][i]) : sums[j][i];
      }
    }
    index = index + 1 == end ? end - tiling.reach : index + 1;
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
  const auto slot = [&](int i) { return planes + tiling.slot(i); };
  if (first >= 0 && first + tiling.samples <= rows.n) {
    return stage(slot, row + first * rows.stride, rows.stride, tiling.samples, tiling.threads);
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < tiling.samples; i += tiling.threads) {
    *slot(i) = sample_at(row, rows, fill, first + i);
  }
}

// Every block needs all the taps, so they are copied in 16-byte vectors where they can be.
template <typename A, typename H>
__device__ inline void stage_taps(A* taps, const H* h, const Filter& filter, int threads) {
  using Vector16 = Vector<A, kVectorLength<A>>;
  const bool in_vectors = kSame<A, H> && filter.stride == 1 && is_aligned<kVectorLength<H>>(h);
  const int count = filter.taps;
  const int vectors = in_vectors ? count / kVectorLength<A> : 0;
  const int done = vectors * kVectorLength<A>;
  stage([&](int i) { return reinterpret_cast<Vector16*>(taps) + i; },
        reinterpret_cast<const Vector16*>(h), 1, vectors, threads);
  stage([&](int i) { return taps + done + i; }, h + done, filter.stride, count - done, threads);
}

template <typename A>
__device__ inline bool has_non_finite(const A* taps, int count, int threads) {
  bool found = false;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += threads) {
    found |= !is_finite(taps[i]);
  }
  return __syncthreads_or(found);
}

template <typename X, typename H, typename T, int kBundle, int kCycles, int kPatch, int kMaxThreads>
__global__ __launch_bounds__(kMaxThreads, 1) void polyphase_tile(
    const X* __restrict__ x, const H* __restrict__ h, T* __restrict__ y, const T fill,
    const __grid_constant__ Rows rows, const __grid_constant__ Filter filter, const Divisor inner,
    const Divisor cycle_tiles, const __grid_constant__ Tiling tiling) {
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
  h += outer * filter.outer_stride + column * filter.inner_stride;
  const index_t oldest = newest - (tiling.phase_taps - 1);
  stage_samples(planes, x, oldest, rows, fill, tiling);
  stage_taps(taps, h, filter, tiling.threads);

  unsigned split = threadIdx.x;
  const unsigned phase = tiling.bundles.peel(split) * kBundle;
  const unsigned group = tiling.groups.peel(split);
  const unsigned own_position = position - newest * filter.up + phase * filter.down;
  wait_for_copies();
  __syncthreads();

  y += (outer * rows.m + first_output) * rows.inner + column;
  const int outputs_left = clamp_to(rows.m - first_output, 1 << 30);
  const int period = tiling.period;
  const int phases = lesser<int>(tiling.phases.value, period);  // A bundle may overhang.
  // The staged zeros would carry a NaN or Inf tap to outputs that it takes no part in.
  const bool is_padded =
      rows.extension == Boundary::kZero && (oldest < 0 || oldest + tiling.samples > rows.n);
  if (is_padded && has_non_finite(taps, filter.taps, tiling.threads)) {
#pragma unroll 1
    for (int i = threadIdx.x; i < tile_cycles * phases; i += tiling.threads) {
      const int place = i % phases, output = i / phases * period + place;
      if (first_phase + place < period && output < outputs_left) {
        y[output * rows.inner] = plain_output(x, h, fill, rows, filter, first_output + output);
      }
    }
    return;
  }

  T sums[kBundle][kCycles] = {};
  const T* const own_planes = planes + group * kCycles;
  if constexpr (kBundle > 1) {
    add_bundle(sums, own_planes, taps, own_position, filter, tiling);
  } else {
    add_phase<kPatch>(sums[0], own_planes, taps, own_position, split, filter, tiling);
  }

  const unsigned y_stride = rows.inner * sizeof(T);
  const auto store = [&](int cycle, int place, T sum) {
    const int output = cycle * period + place;
    store_whole(add_strides(y, output, y_stride), filter.amplify(sum),
                first_phase + place < period && output < outputs_left);
  };
  // Where neighbouring lanes fill sectors of y, they store their own sums.
  if (kBundle == 1 && tiling.splits == 1 && phases * sizeof(T) >= 64) {
#pragma unroll
    for (int i = 0; i < kCycles; ++i) {
      store(group * kCycles + i, phase, sums[0][i]);
    }
    return;
  }

  const int outputs = tile_cycles * phases;
  __syncthreads();
  T* row = planes + (split * outputs + group * kCycles * phases + phase);
#pragma unroll
  for (int i = 0; i < kCycles; ++i, row += phases) {
#pragma unroll
    for (int j = 0; j < kBundle; ++j) {
      if (j == 0 || phase + j < phases) {
        row[j] = sums[j][i];
      }
    }
  }
  __syncthreads();
  if (tiling.splits == 1 && phases == period) {  // The tile's outputs are consecutive.
    const int end = lesser(outputs, outputs_left);
#pragma unroll kCycles
    for (int j = 0, i = threadIdx.x; j < kBundle * kCycles; ++j, i += tiling.threads) {
      store_whole(add_strides(y, i, y_stride), filter.amplify(planes[i]), i < end);
    }
    return;
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < outputs; i += tiling.threads) {
    T sum = planes[i];
#pragma unroll 1
    for (int other = 1; other < tiling.splits; ++other) {
      sum = sum + planes[other * outputs + i];
    }
    unsigned cycle = i;
    const int place = tiling.phases.peel(cycle);
    store(cycle, place, sum);
  }
}

}  // namespace cuconv
