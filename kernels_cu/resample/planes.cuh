// The inner loop of the polyphase kernels.
//
// The taps repeat after a *cycle* of `period` outputs, which moves on by `advance` samples. So the
// samples fall into `advance` *planes*, by their remainder. One phase of consecutive cycles reads
// consecutive samples of a plane, as an ordinary filter does.
//
// A window or a filter here is a pointer, or anything else that has the operators used.
#pragma once

#include "resample/rows.cuh"

namespace cuconv {

// Adds kPatch taps, `step` apart. The first meets window[0], and each next the sample before.
template <int kPatch, int kCycles, typename T, typename Window, typename Taps, typename I>
__device__ __forceinline__ void add_patch(T (&sums)[kCycles], Window window, Taps taps, I step) {
  T samples[kCycles + kPatch - 1];
#pragma unroll
  for (int i = 0; i < kCycles + kPatch - 1; ++i) {
    samples[i] = window[i - (kPatch - 1)];
  }
#pragma unroll
  for (int j = 0; j < kPatch; ++j) {
    const auto factor = taps[j * step];
#pragma unroll
    for (int i = 0; i < kCycles; ++i) {
      sums[i] = multiply_add(factor, samples[i + kPatch - 1 - j], sums[i]);
    }
  }
}

// Adds the taps of one plane from `tap` on, in ever smaller patches.
template <int kPatch, int kCycles, typename T, typename Window, typename Taps, typename I>
__device__ __forceinline__ void add_plane(T (&sums)[kCycles], Window window, Taps taps, I tap,
                                          I step, I count) {
#pragma unroll 1
  for (; tap + (kPatch - 1) * step < count; tap += kPatch * step, window = window + -kPatch) {
    add_patch<kPatch>(sums, window, taps + tap, step);
  }
  if constexpr (kPatch > 1) {
    add_plane<kPatch / 2>(sums, window, taps, tap, step, count);
  }
}

}  // namespace cuconv
