// Launches with one thread for each item of a flat list. cuconv/_runtime/program.py has their
// `Grid`.
#pragma once

#include "common/types.cuh"

namespace cuconv {

constexpr int kItemThreads = 256;

__device__ inline index_t item_index() {
  return index_t{blockIdx.x} * kItemThreads + threadIdx.x;
}

}  // namespace cuconv
