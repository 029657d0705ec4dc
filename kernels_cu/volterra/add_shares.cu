// Adds the results of nested_gemm.cu's shares, always in the same order:  y[i] = sum_s x[s][i].
//
// Mapping  One thread per output.
// Cost     One pass over the shares, which are few and in the cache.
#include "volterra/signals.cuh"

namespace cuconv {

template <typename T, typename Y, int kRank, int kThreads>
__global__ __launch_bounds__(kThreads) void add_shares(
    const T* x, Y* y, const __grid_constant__ Signals<kRank> signals, int shares,
    index_t share_stride) {
  unsigned tile = blockIdx.x;
  signals.take_member(tile, x, y);
  const index_t output = index_t{tile} * kThreads + threadIdx.x;
  if (output >= signals.m) {
    return;
  }
  T sum = {};
#pragma unroll 8
  for (int share = 0; share < shares; ++share) {
    sum = sum + x[share * share_stride + output];
  }
  y[output * signals.y_stride] = convert<Y>(sum);
}

}  // namespace cuconv
