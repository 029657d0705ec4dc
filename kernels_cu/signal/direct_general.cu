// Direct convolution of any rank:  y[i] = sum_j h[j] * x[i + origin + j].
//
// Mapping  One thread an output, or a team of kTeam where outputs are few and taps are many. A
//          team adds up its parts in a fixed order.
// Cost     Two cached loads a product, so about a tenth of the tiled kernels' rate. But one
//          instance serves every filter size, and it stages nothing, which suits small problems.
// Needs    kThreads elements of T in shared memory; y overlaps neither input.
#include "signal/direct_sum.cuh"

namespace cuconv {

template <typename X, typename H, typename Y, typename T, int kRank, int kThreads, int kTeam>
__global__ __launch_bounds__(kThreads) void direct_general(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y, T fill,
    const __grid_constant__ Geometry<kRank> geometry) {
  static_assert(kThreads % kTeam == 0 && (kTeam & (kTeam - 1)) == 0,
                "a team is a power of 2 that divides the block");
  const unsigned index = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  const int member = threadIdx.x % kTeam;
  const bool active = index < geometry.items;
  const Item<kRank> item = geometry.locate(index);

  T sum{};
  if (active) {
    sum =
        direct_sum<kTeam>(x + item.offset.x, h + item.offset.h, fill, geometry, item.tile, member);
  }
  T* const part = shared_memory<T>() + threadIdx.x;
#pragma unroll
  for (int half = kTeam / 2; half > 0; half /= 2) {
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
