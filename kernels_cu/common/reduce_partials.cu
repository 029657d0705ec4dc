// Adds partial sums, always in the same order:  y[i] = sum_split partials[split][i],  over any
// axes.
//
// Mapping  A group of threads per output, whose members take the splits in turn. Neighbouring
//          threads have neighbouring outputs.
// Cost     One pass over the partials, which are mostly still in the cache.
// Needs    Fewer than 2^31 outputs; shared memory for a sum a thread. y may be the first split.
//          A fallback passes `skip`, which is otherwise null.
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
  unsigned log2_group_threads;  // This follows the length, so it is no template argument.
};

template <typename T, typename Y, int kRank>
__global__ __launch_bounds__(kItemThreads) void reduce_partials(
    const T* partials, Y* y, const bool* skip, const __grid_constant__ Partials<kRank> layout) {
  if (skip && *skip) {
    return;
  }
  const unsigned group_threads = 1u << layout.log2_group_threads;
  const unsigned block_outputs = kItemThreads >> layout.log2_group_threads;
  const unsigned member = (threadIdx.x << layout.log2_group_threads) / kItemThreads;
  unsigned output = blockIdx.x * block_outputs + threadIdx.x - member * block_outputs;
  const unsigned count = output < layout.outputs ? layout.count : 0;
  y += layout.first_target;
#pragma unroll
  for (const PartialAxis& axis : layout.axes) {
    const unsigned position = axis.extent.peel(output);
    partials += position * axis.source_stride;
    y += position * axis.target_stride;
  }

  // The number of turns is known before the loop, so that the compiler issues its loads together.
  const unsigned turns = (count + group_threads - 1 - member) >> layout.log2_group_threads;
  T sum = {};
#pragma unroll 8
  for (unsigned turn = 0; turn < turns; ++turn) {
    sum = sum + partials[(member + turn * group_threads) * layout.stride];
  }
  T* const sums = shared_memory<T>() + threadIdx.x;
  for (unsigned half = group_threads / 2; half > 0; half /= 2) {
    if (member >= half && member < 2 * half) {
      *sums = sum;
    }
    __syncthreads();
    if (member < half) {
      sum = sum + sums[half * block_outputs];
    }
  }
  if (member == 0 && count > 0) {
    *y = convert<Y>(sum);
  }
}

}  // namespace cuconv
