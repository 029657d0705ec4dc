// The tuned kernels' way out when a tap is NaN or Inf.
//
// They multiply taps by the zero padding, which would carry such a tap to outputs that it takes no
// part in. So under Boundary::kZero they fall back on this plain sum. Under the other rules every
// tap does meet a value in every sum, and their own result stands.
#pragma once

#include "signal/geometry.cuh"

namespace cuconv {

// The sum at `position`, over just the taps that meet the signal.
template <typename T, int kAxis = 0, typename X, typename H, int kRank>
__device__ inline T clipped_sum(const X* x, const H* h, const Geometry<kRank>& geometry,
                                const index_t (&position)[kRank]) {
  if constexpr (kAxis == kRank) {
    return multiply_add(geometry.template tap<T>(*h), convert<T>(*x), T{});
  } else {
    const SignalAxis& axis = geometry.axes[kAxis];
    const index_t start = position[kAxis] + axis.origin;
    const index_t skipped = greater<index_t>(0, -start);
    x += (start + skipped) * axis.x_stride;
    h += skipped * axis.h_stride;
    T sum{};
#pragma unroll 1
    for (index_t left = lesser(axis.k, axis.n - start) - skipped; left > 0; --left) {
      sum = sum + clipped_sum<T, kAxis + 1>(x, h, geometry, position);
      x += axis.x_stride;
      h += axis.h_stride;
    }
    return sum;
  }
}

// Stores the output at `position`, if there is one.
template <typename T, typename X, typename H, typename Y, int kRank>
__device__ inline void store_clipped_sum(const X* x, const H* h, Y* y,
                                         const Geometry<kRank>& geometry,
                                         const index_t (&position)[kRank]) {
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    if (position[axis] >= geometry.axes[axis].m) {
      return;
    }
  }
  const T sum = clipped_sum<T>(x, h, geometry, position);
  y[geometry.output_offset(position)] = geometry.template output<Y>(sum);
}

}  // namespace cuconv
