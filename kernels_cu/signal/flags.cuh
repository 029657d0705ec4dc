// How a large transform tells spread_non_finite.cu that it put zeros for NaN or Inf.
//
// Each block of its first kernel writes a flag of its own, so no launch is spent on clearing one.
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

__device__ inline bool any_flag(const FlagVector* flags, unsigned index, unsigned count) {
  const FlagVector some = load_or_zero(flags + index, index < count);
  return (some.items[0] | some.items[1] | some.items[2] | some.items[3]) != 0;
}

}  // namespace cuconv
