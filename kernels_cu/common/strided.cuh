// Finds one element in each of several arrays that have one shape and any layouts.
//
// A thread takes kStridedEach elements, a block's width apart in the first array's memory. That
// costs one division an axis for each element. kWide is for 2^31 elements or more.
#pragma once

#include "common/divisor.cuh"
#include "common/items.cuh"
#include "common/vector.cuh"

namespace cuconv {

constexpr int kStridedEach = 4;

// cuconv/_runtime/strided_copy.py fills these structs. Strides count bytes.
template <int kArrays>
struct StridedAxis {
  index_t strides[kArrays];
  index_t wide_extent;
  Divisor extent;

  __device__ unsigned peel(unsigned& index) const {
    return extent.peel(index);
  }

  __device__ index_t peel(index_t& index) const {
    const index_t position = index % wide_extent;
    index /= wide_extent;
    return position;
  }
};

template <int kArrays, int kRank, bool kWide>
struct Strided {
  StridedAxis<kArrays> axes[kRank];  // The innermost axis is first.
  index_t elements;

  __device__ static index_t element(int which) {
    return (index_t{blockIdx.x} * kStridedEach + which) * kItemThreads + threadIdx.x;
  }

  __device__ bool has(int which) const {
    return element(which) < elements;
  }

  // Where one of this thread's elements lies in each array. The last stands in for those after it.
  __device__ void locate(index_t (&offsets)[kArrays], int which) const {
    Select<kWide, index_t, unsigned> index = lesser(element(which), elements - 1);
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      const auto position = a + 1 < kRank ? axes[a].peel(index) : index;
#pragma unroll
      for (int array = 0; array < kArrays; ++array) {
        offsets[array] = (a > 0 ? offsets[array] : 0) + position * axes[a].strides[array];
      }
    }
  }
};

}  // namespace cuconv
