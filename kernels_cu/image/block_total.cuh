// Reduces one filter of a bank with one block.
#pragma once

#include "common/warp.cuh"

namespace cuconv {

constexpr int kFilterThreads = 1024;

// Gives each thread the combination of `term(i)` over i < count, in a fixed order. It needs shared
// memory for a T from each warp.
template <typename T, typename Term, typename Combine>
__device__ inline T across_block(index_t count, const Term& term, const Combine& combine) {
  T own = {};
#pragma unroll 8
  for (index_t i = threadIdx.x; i < count; i += kFilterThreads) {
    own = combine(own, term(i));
  }
  own = across_warp(own, combine);
  static_assert(kFilterThreads == kWarp * kWarp, "each lane takes one warp's result");
  T* const of_warps = shared_memory<T>();
  __syncthreads();
  if (lane() == 0) {
    of_warps[warp()] = own;
  }
  __syncthreads();
  return across_warp(of_warps[lane()], combine);
}

template <typename T, typename Term>
__device__ inline T sum_of_block(index_t count, const Term& term) {
  return across_block<T>(count, term, [](T a, T b) { return a + b; });
}

}  // namespace cuconv
