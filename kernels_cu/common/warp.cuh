// The lanes of a warp, and what they do together. All lanes call those functions alike.
#pragma once

#include "common/types.cuh"

namespace cuconv {

constexpr int kWarp = 32;
constexpr int kWarpgroupThreads = 4 * kWarp;  // Hopper's wgmma runs on four warps together.
constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline unsigned lane() {
  return threadIdx.x % kWarp;
}

__device__ inline unsigned warp() {
  return threadIdx.x / kWarp;
}

// The `value` of lane `source`.
template <typename T>
__device__ inline T shuffle(T value, int source) {
  return __shfl_sync(kAllLanes, value, source);
}

template <typename R>
__device__ inline Complex<R> shuffle(Complex<R> value, int source) {
  return {shuffle(value.re, source), shuffle(value.im, source)};
}

// The `value` of the lane whose number differs from this one's in these bits.
template <typename T>
__device__ inline T shuffle_xor(T value, int bits) {
  if constexpr (kIsComplex<T>) {
    return {shuffle_xor(value.re, bits), shuffle_xor(value.im, bits)};
  } else {
    return __shfl_xor_sync(kAllLanes, value, bits);
  }
}

// Gives each lane the combination of the values of every kApart-th lane in its run of kRun lanes.
template <int kApart = 1, int kRun = kWarp, typename T, typename Combine>
__device__ inline T across_warp(T value, const Combine& combine) {
#pragma unroll
  for (int bit = kApart; bit < kRun; bit *= 2) {
    value = combine(value, shuffle_xor(value, bit));
  }
  return value;
}

template <int kApart = 1, int kRun = kWarp, typename T>
__device__ inline T sum_of_warp(T value) {
  return across_warp<kApart, kRun>(value, [](T a, T b) { return a + b; });
}

template <int kApart = 1, int kRun = kWarp>
__device__ inline unsigned max_of_warp(unsigned value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kApart == 1 && kRun == kWarp) {
    value = __reduce_max_sync(kAllLanes, value);
  } else
#endif
    value = across_warp<kApart, kRun>(value, [](unsigned a, unsigned b) { return a < b ? b : a; });
  return value;
}

template <int kApart = 1, int kRun = kWarp>
__device__ inline unsigned or_of_warp(unsigned value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kApart == 1 && kRun == kWarp) {
    value = __reduce_or_sync(kAllLanes, value);
  } else
#endif
    value = across_warp<kApart, kRun>(value, [](unsigned a, unsigned b) { return a | b; });
  return value;
}

// A bit for each lane whose value is this lane's. A ballot on each bit beats match.any, which takes
// a turn for each distinct value.
template <int kBits>
__device__ inline unsigned lanes_with_same(unsigned value) {
  unsigned lanes = kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kBits; ++bit) {
    const unsigned set = __ballot_sync(kAllLanes, value >> bit & 1);
    lanes &= value >> bit & 1 ? set : ~set;
  }
  return lanes;
}

// The sum of the values of this lane and those before it.
template <typename T>
__device__ inline T sum_up_to_lane(T value) {
#pragma unroll
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const T earlier = shuffle(value, (lane() - distance) % kWarp);
    value += lane() >= distance ? earlier : 0;
  }
  return value;
}

}  // namespace cuconv
