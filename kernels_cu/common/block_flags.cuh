// How one kernel tells a later one that any of its threads has found something.
//
// Each block writes a flag of its own, so no launch is spent on clearing one.
#pragma once

#include "common/vector.cuh"

namespace cuconv {

// Sixteen flags. Their array has a whole number of these.
using FlagVector = Vector<unsigned, 4>;

// Every thread calls this, last, where its barrier holds up no work.
__device__ inline void set_block_flag(bool* flags, bool found) {
  const bool any = __syncthreads_or(found);
  const bool is_last = blockIdx.x + 1 == gridDim.x;
  if (threadIdx.x < (is_last ? sizeof(FlagVector) - blockIdx.x % sizeof(FlagVector) : 1)) {
    flags[blockIdx.x + threadIdx.x] = any;
  }
}

// Every thread of a block calls this, and all get the same answer.
template <int kThreads>
__device__ inline bool any_block_flag(const FlagVector* flags, unsigned vectors) {
  unsigned found = 0;
  for (unsigned index = threadIdx.x; index < vectors; index += kThreads) {
    const FlagVector some = load_or_zero(flags + index);
    found |= some.items[0] | some.items[1] | some.items[2] | some.items[3];
  }
  return __syncthreads_or(found != 0);
}

}  // namespace cuconv
