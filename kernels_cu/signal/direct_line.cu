// Direct convolution along one axis:  y[i] = sum_j h[j] * x[i + origin + j].
//
// Mapping  One block per kTile outputs. It stages their samples and up to kSegment taps at a time
//          in shared memory, and each thread slides a window over kPerThread neighbouring outputs.
//          The sums go back through shared memory, so that a warp stores whole cache lines.
// Cost     One multiply-add a product: memory bound up to about 60 float32 taps.
// Needs    k % kPatch == kTail; shared memory for kTile + kSegment samples and kSegment taps; y
//          overlaps neither input. Any strides work, and unit strides are fast.
#include "signal/clipped_sum.cuh"
#include "signal/patch.cuh"

namespace cuconv {

// Stages the kTile + halo samples of the extended signal that begin at `start`.
template <int kThreads, int kPerThread, typename T, typename X>
__device__ inline void stage_line(T* samples, const X* x, const SignalAxis& axis, index_t start,
                                  int halo, Boundary boundary, T fill) {
  constexpr int kTile = kThreads * kPerThread;
  const int count = kTile + halo;
  int i = threadIdx.x;
  if (axis.contains(start, count)) {
    // No bounds to test, so all of a thread's loads are in flight at once.
    const X* sample = x + (start + i) * axis.x_stride;
#pragma unroll
    for (int round = 0; round < kPerThread; ++round) {
      stage(samples + i, sample);
      sample += kThreads * axis.x_stride;
      i += kThreads;
    }
  }
#pragma unroll 1
  for (; i < count; i += kThreads) {
    const index_t source = axis.source(start + i, boundary);
    if (source < 0) {
      samples[i] = fill;
    } else {
      stage(samples + i, x + source * axis.x_stride);
    }
  }
}

// Stores the first `count` of the block's kTile sums.
template <int kThreads, int kPerThread, typename Y, typename T>
__device__ inline void store_line(Y* y, const T* sums, int count, const Geometry<1>& geometry) {
  constexpr int kLength = kVectorLength<T>;
  const index_t stride = geometry.axes[0].y_stride;
  if (count == kThreads * kPerThread && stride == 1 && is_aligned<kLength>(y)) {
#pragma unroll
    for (int round = 0; round < kPerThread / kLength; ++round) {
      const int first = (round * kThreads + threadIdx.x) * kLength;
      T values[kLength];
      load_vectors(values, sums + first);
      store_outputs(y + first, values, geometry);
    }
  } else {
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += kThreads) {
      y[i * stride] = geometry.output<Y>(sums[i]);
    }
  }
}

template <typename X, typename H, typename Y, typename T, int kThreads, int kPerThread, int kPatch,
          int kTail, int kSegment, int kMinBlocks>
__global__ __launch_bounds__(kThreads, kMinBlocks) void direct_line(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y, T fill,
    const __grid_constant__ Geometry<1> geometry) {
  using W = Tap<T, H>;
  constexpr int kTile = kThreads * kPerThread;
  static_assert(kPerThread * sizeof(T) % 32 == 16,
                "an odd number of vectors keeps neighbouring threads on different banks");
  static_assert(kPatch % 4 == 0 && kSegment % kPatch == 0, "every patch starts on a whole vector");
  T* const samples = shared_memory<T>();
  T* const own_samples = samples + threadIdx.x * kPerThread;
  W* const taps = reinterpret_cast<W*>(samples + kTile + kSegment);

  const SignalAxis& axis = geometry.axes[0];
  const Item<1> item = geometry.locate(blockIdx.x);
  const index_t first = item.tile[0] * kTile;
  x += item.offset.x;
  h += item.offset.h;
  y += item.offset.y;

  T totals[1][kPerThread] = {};
  T sums[1][kPerThread] = {};
  bool bad_taps = false;
#pragma unroll 1
  for (index_t segment = 0; segment < axis.k; segment += kSegment) {
    const int count = clamp_to(axis.k - segment, kSegment);
    stage_line<kThreads, kPerThread>(samples, x, axis, first + axis.origin + segment, count - 1,
                                     geometry.boundary, fill);
    bool finite = true;
#pragma unroll 1
    for (int j = threadIdx.x; j < count; j += kThreads) {
      const W tap = geometry.tap<T>(h[(segment + j) * axis.h_stride]);
      finite &= is_finite(tap);
      taps[j] = tap;
    }
    wait_for_copies();
    bad_taps |= __syncthreads_or(!finite);
    apply_patches<1, kPatch, kTail, 0, 0, 0>(sums, own_samples, taps, count);
    flush_sums(totals, sums);
    __syncthreads();
  }

  if (bad_taps && geometry.boundary == Boundary::kZero) {
#pragma unroll 1
    for (int i = threadIdx.x; i < kTile; i += kThreads) {
      store_clipped_sum<T>(x, h, y, geometry, {first + i});
    }
    return;
  }
  store_vectors(own_samples, totals[0]);
  __syncthreads();
  store_line<kThreads, kPerThread>(y + first * axis.y_stride, samples,
                                   clamp_to(axis.m - first, kTile), geometry);
}

}  // namespace cuconv
