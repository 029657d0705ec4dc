// Adds partial sums, always in the same order:  y[i] = sum_share partials[share][i],  over any
// axes.
//
// Mapping  kTeam threads per output, which each take every kTeam-th share. Neighbouring threads
//          have neighbouring outputs.
// Cost     One pass over the partials, which are mostly still in the cache.
// Needs    Fewer than 2^31 outputs; shared memory for a sum a thread.
#include "common/divisor.cuh"
#include "common/items.cuh"

namespace cuconv {

struct SharedAxis {
  index_t source_stride;
  index_t target_stride;
  Divisor extent;
};

// cuconv/_primitives/shares.py fills this. Strides count elements.
template <int kRank>
struct Shares {
  SharedAxis axes[kRank];  // Innermost first.
  index_t stride;
  unsigned count;
  unsigned outputs;
};

template <typename T, typename Y, int kRank, int kTeam>
__global__ __launch_bounds__(kItemThreads) void add_shares(
    const T* __restrict__ partials, Y* __restrict__ y,
    const __grid_constant__ Shares<kRank> shares) {
  constexpr int kOutputs = kItemThreads / kTeam;
  const unsigned member = threadIdx.x / kOutputs;
  unsigned output = blockIdx.x * kOutputs + threadIdx.x % kOutputs;
  const unsigned count = output < shares.outputs ? shares.count : 0;
#pragma unroll
  for (const SharedAxis& axis : shares.axes) {
    const unsigned position = axis.extent.peel(output);
    partials += position * axis.source_stride;
    y += position * axis.target_stride;
  }

  T sum = {};
#pragma unroll 8
  for (unsigned share = member; share < count; share += kTeam) {
    sum = sum + partials[share * shares.stride];
  }
  T* const sums = shared_memory<T>() + threadIdx.x;
#pragma unroll
  for (unsigned half = kTeam / 2; half > 0; half /= 2) {
    if (member / half == 1) {
      *sums = sum;
    }
    __syncthreads();
    if (member < half) {
      sum = sum + sums[half * kOutputs];
    }
  }
  if (member == 0 && count > 0) {
    *y = convert<Y>(sum);
  }
}

}  // namespace cuconv
