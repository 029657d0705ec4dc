// How a large transform tells spread_non_finite.cu that it put zeros for NaN or Inf.
//
// Each block of its first kernel writes a flag of its own, so no launch is spent on clearing one.
#pragma once

namespace cuconv {

// Every thread calls this, last, where its barrier holds up no work.
__device__ inline void set_block_flag(bool* flags, bool found) {
  const bool any = __syncthreads_or(found);
  if (threadIdx.x == 0) {
    flags[blockIdx.x] = any;
  }
}

// Whether any is up of the flags that fall to this thread, in a block that shares them out.
template <int kThreads>
__device__ inline bool sees_flag(const bool* flags, unsigned count) {
  bool seen = false;
#pragma unroll 8
  for (unsigned index = threadIdx.x; index < count; index += kThreads) {
    seen |= flags[index];
  }
  return seen;
}

}  // namespace cuconv
