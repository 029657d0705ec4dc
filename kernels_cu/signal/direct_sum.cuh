// One output, summed straight from global memory: any rank, any boundary, any values.
//
// This is the whole of the general kernel, and the way out for the tuned kernels when a tap is
// NaN or Inf: they multiply taps by the zero padding, which must not spread it.
#pragma once

#include "signal/geometry.cuh"

namespace cuconv {

// Sums are formed in runs of this many terms, and the runs are then added. Rounding error grows
// with the square root of the longer of the two chains, not of the whole filter.
constexpr int kRunLength = 256;

// The sum at `position`. A team of kTeam threads shares the innermost taps, and each gets the
// part of its `member`.
template <int kTeam = 1, int kAxis = 0, typename T, typename X, typename H, int kRank>
__device__ inline T direct_sum(const X* x, const H* h, T fill, const Geometry<kRank>& geometry,
                               const index_t (&position)[kRank], int member = 0,
                               bool in_padding = false) {
  const Axis& axis = geometry.axes[kAxis];
  const index_t start = position[kAxis] + axis.origin;
  const bool skip_padding = geometry.boundary == Boundary::kZero;
  const index_t begin = skip_padding ? greater<index_t>(0, -start) : 0;
  const index_t end = skip_padding ? lesser(axis.k, axis.n - start) : axis.k;

  T total{};
  if constexpr (kAxis + 1 < kRank) {
#pragma unroll 1
    for (index_t j = begin; j < end; ++j) {
      const index_t source = axis.source(start + j, geometry.boundary);
      total = total + direct_sum<kTeam, kAxis + 1>(x + source * axis.x_stride,
                                                   h + j * axis.h_stride, fill, geometry, position,
                                                   member, in_padding || source < 0);
    }
  } else {
    const bool inside = !in_padding && axis.contains(start + begin, end - begin);
#pragma unroll 1
    for (index_t run = begin + member; run < end; run += kRunLength * kTeam) {
      const int count = clamp_to(end - run, kRunLength * kTeam);
      const H* taps = h + run * axis.h_stride;
      T sum{};
      if (inside) {
        const X* samples = x + (start + run) * axis.x_stride;
#pragma unroll 4
        for (int j = 0; j < count; j += kTeam) {
          sum = multiply_add(geometry.template tap<T>(*taps), convert<T>(*samples), sum);
          taps += kTeam * axis.h_stride;
          samples += kTeam * axis.x_stride;
        }
      } else {
#pragma unroll 1
        for (int j = 0; j < count; j += kTeam) {
          const T sample = in_padding
                               ? fill
                               : extended_sample(x, axis, start + run + j, geometry.boundary, fill);
          sum = multiply_add(geometry.template tap<T>(taps[j * axis.h_stride]), sample, sum);
        }
      }
      total = total + sum;
    }
  }
  return total;
}

// Stores the output at `position`, if there is one.
template <typename T, typename X, typename H, typename Y, int kRank>
__device__ inline void store_direct_sum(const X* x, const H* h, Y* y, T fill,
                                        const Geometry<kRank>& geometry,
                                        const index_t (&position)[kRank]) {
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    if (position[axis] >= geometry.axes[axis].m) {
      return;
    }
  }
  const T sum = direct_sum(x, h, fill, geometry, position);
  y[geometry.output_offset(position)] = geometry.template output<Y>(sum);
}

}  // namespace cuconv
