// Adds partial sums, always in the same order:  y[i] = sum_split partials[split][i],  over any
// axes.
//
// Mapping  kGroupThreads threads per output, which each take every kGroupThreads-th split.
//          Neighbouring threads have neighbouring outputs.
// Cost     One pass over the partials, which are mostly still in the cache.
// Needs    Fewer than 2^31 outputs; shared memory for a sum a thread. y may be the first split.
#include "common/divisor.cuh"
#include "common/items.cuh"

namespace cuconv {

struct PartialAxis {
  index_t source_stride;
  index_t target_stride;
  Divisor extent;
};

// cuconv/_primitives/split_k.py fills this. Strides count elements.
template <int kRank>
struct Partials {
  PartialAxis axes[kRank];  // The innermost axis is first.
  index_t stride;
  index_t first_target;
  unsigned count;
  unsigned outputs;
};

template <typename T, typename Y, int kRank, int kGroupThreads>
__global__ __launch_bounds__(kItemThreads) void reduce_partials(
    const T* partials, Y* y, const __grid_constant__ Partials<kRank> layout) {
  constexpr int kOutputs = kItemThreads / kGroupThreads;
  const unsigned member = threadIdx.x / kOutputs;
  unsigned output = blockIdx.x * kOutputs + threadIdx.x % kOutputs;
  const unsigned count = output < layout.outputs ? layout.count : 0;
  y += layout.first_target;
#pragma unroll
  for (const PartialAxis& axis : layout.axes) {
    const unsigned position = axis.extent.peel(output);
    partials += position * axis.source_stride;
    y += position * axis.target_stride;
  }

  T sum = {};
#pragma unroll 8
  for (unsigned split = member; split < count; split += kGroupThreads) {
    sum = sum + partials[split * layout.stride];
  }
  T* const sums = shared_memory<T>() + threadIdx.x;
#pragma unroll
  for (unsigned half = kGroupThreads / 2; half > 0; half /= 2) {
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
