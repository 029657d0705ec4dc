// Direct convolution of any rank:  y[i] = sum_j h[j] * x[i + origin + j].
//
// Mapping  One thread an output, or a thread group of kGroupThreads where outputs are few. A thread
//          group shares out the taps along kSplitAxis, and adds up its parts in a fixed order.
// Cost     Two cached loads a product, so about a tenth of the tiled kernels' rate. But one
//          instance serves every filter size, and it stages nothing, which suits small problems.
// Needs    kThreads elements of T in shared memory; y overlaps neither input.
#include "signal/geometry.cuh"

namespace cuconv {

// Sums are formed in runs of this many terms, and the runs are then added. Rounding error grows
// with the square root of the longer of the two chains, not of the whole filter.
constexpr int kRunLength = 256;

// The part of the sum at `position` that falls to this `member` of a thread group.
template <int kGroupThreads, int kSplitAxis, int kAxis = 0, typename T, typename X, typename H,
          int kRank>
__device__ inline T direct_sum(const X* x, const H* h, T fill, const Geometry<kRank>& geometry,
                               const index_t (&position)[kRank], int member,
                               bool in_padding = false) {
  constexpr int kStep = kAxis == kSplitAxis ? kGroupThreads : 1;
  const SignalAxis& axis = geometry.axes[kAxis];
  const index_t start = position[kAxis] + axis.origin;
  const bool skip_padding = geometry.boundary == Boundary::kZero;
  const index_t begin = skip_padding ? greater<index_t>(0, -start) : 0;
  const index_t end = skip_padding ? lesser(axis.k, axis.n - start) : axis.k;
  const index_t first = begin + (kAxis == kSplitAxis ? member : 0);

  T total{};
  if constexpr (kAxis + 1 < kRank) {
#pragma unroll 1
    for (index_t j = first; j < end; j += kStep) {
      const index_t source = axis.source(start + j, geometry.boundary);
      total = total + direct_sum<kGroupThreads, kSplitAxis, kAxis + 1>(
                          x + source * axis.x_stride, h + j * axis.h_stride, fill, geometry,
                          position, member, in_padding || source < 0);
    }
  } else {
    const bool inside = !in_padding && axis.contains(start + begin, end - begin);
#pragma unroll 1
    for (index_t run = first; run < end; run += kRunLength * kStep) {
      const int count = clamp_to(end - run, kRunLength * kStep);
      const H* taps = h + run * axis.h_stride;
      T sum{};
      if (inside) {
        const X* samples = x + (start + run) * axis.x_stride;
#pragma unroll 4
        for (int j = 0; j < count; j += kStep) {
          sum = multiply_add(geometry.template tap<T>(*taps), convert<T>(*samples), sum);
          taps += kStep * axis.h_stride;
          samples += kStep * axis.x_stride;
        }
      } else {
#pragma unroll 1
        for (int j = 0; j < count; j += kStep) {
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

template <typename X, typename H, typename Y, typename T, int kRank, int kThreads,
          int kGroupThreads, int kSplitAxis>
__global__ __launch_bounds__(kThreads) void direct_general(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y, T fill,
    const __grid_constant__ Geometry<kRank> geometry) {
  static_assert(kThreads % kGroupThreads == 0 && (kGroupThreads & (kGroupThreads - 1)) == 0,
                "a thread group is a power of 2 that divides the block");
  const unsigned index = blockIdx.x * (kThreads / kGroupThreads) + threadIdx.x / kGroupThreads;
  const int member = threadIdx.x % kGroupThreads;
  const bool active = index < geometry.items;
  const Item<kRank> item = geometry.locate(index);

  T sum{};
  if (active) {
    sum = direct_sum<kGroupThreads, kSplitAxis>(x + item.offset.x, h + item.offset.h, fill,
                                                geometry, item.tile, member);
  }
  T* const part = shared_memory<T>() + threadIdx.x;
#pragma unroll
  for (int half = kGroupThreads / 2; half > 0; half /= 2) {
    if (member >= half && member < 2 * half) {
      *part = sum;
    }
    __syncthreads();
    if (member < half) {
      sum = sum + part[half];
    }
  }
  if (active && member == 0) {
    y[item.offset.y + geometry.output_offset(item.tile)] = geometry.template output<Y>(sum);
  }
}

}  // namespace cuconv
