// A copy from global to shared memory that all threads of a block share.
#pragma once

#include "common/vector.cuh"

namespace cuconv {

// Starts a block's copy of whole 16-byte vectors. A small bound on the bytes saves the loops.
template <int kThreads, int kMaxBytes = 1 << 20>
__device__ inline void copy_block_async(void* shared, const void* global, int bytes) {
  using Chunk = Vector<unsigned, 4>;
  constexpr int kUnrolled = 8;
  Chunk* target = static_cast<Chunk*>(shared) + threadIdx.x;
  const Chunk* source = static_cast<const Chunk*>(global) + threadIdx.x;
  int left = bytes / sizeof(Chunk) - threadIdx.x;
  const auto copy = [&](int count) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      copy_async(target + i * kThreads, source + i * kThreads);
    }
    target += count * kThreads;
    source = opaque(source + count * kThreads);
    left -= count * kThreads;
  };
  if constexpr (kMaxBytes <= kThreads * sizeof(Chunk)) {
    if (left > 0) {
      copy(1);
    }
  } else {
#pragma unroll 1
    while (left > (kUnrolled - 1) * kThreads) {
      copy(kUnrolled);
    }
#pragma unroll 1
    while (left > 0) {
      copy(1);
    }
  }
}

}  // namespace cuconv
