// Adds partial sums, always in the same order:  y[i] = sum_split partials[split][i],  over any
// axes.
//
// Mapping  A group of threads per output, whose members take the splits in turn, or one thread for
//          kEach outputs. Neighbouring threads have neighbouring outputs.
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

template <typename T, typename Y, int kRank, int kEach>
__global__ __launch_bounds__(kItemThreads) void reduce_partials(
    const T* partials, Y* y, const bool* skip, const __grid_constant__ Partials<kRank> layout) {
  if (skip && *skip) {
    return;
  }
  const unsigned group_bits = kEach > 1 ? 0 : layout.log2_group_threads;
  const unsigned groups = kItemThreads >> group_bits;
  const unsigned member = (threadIdx.x << group_bits) / kItemThreads;
  const T* sources[kEach];
  Y* targets[kEach];
  bool exists[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    unsigned output = (blockIdx.x * kEach + i - member) * groups + threadIdx.x;
    exists[i] = output < layout.outputs;
    sources[i] = partials;
    targets[i] = y + layout.first_target;
#pragma unroll
    for (const PartialAxis& axis : layout.axes) {
      const unsigned position = axis.extent.peel(output);
      sources[i] += position * axis.source_stride;
      targets[i] += position * axis.target_stride;
    }
  }

  // The number of turns is known before the loop, so that the compiler issues its loads together.
  const unsigned turns =
      exists[0] ? (layout.count + (1 << group_bits) - 1 - member) >> group_bits : 0;
  T sums[kEach] = {};
#pragma unroll(8 / kEach)
  for (unsigned turn = 0; turn < turns; ++turn) {
    const index_t split = (member + (turn << group_bits)) * layout.stride;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      sums[i] = sums[i] + (i == 0 || exists[i] ? sources[i][split] : T{});
    }
  }
  T* const offers = shared_memory<T>() + threadIdx.x;
  for (unsigned half = (1u << group_bits) / 2; half > 0; half /= 2) {
    if (member >= half && member < 2 * half) {
      *offers = sums[0];
    }
    __syncthreads();
    if (member < half) {
      sums[0] = sums[0] + offers[half * groups];
    }
  }
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (member == 0 && exists[i]) {
      *targets[i] = convert<Y>(sums[i]);
    }
  }
}

}  // namespace cuconv
