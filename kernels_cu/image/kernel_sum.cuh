// The sum of some taps, beside that of their magnitudes.
#pragma once

#include "image/windows.cuh"

namespace cuconv {

// cuconv/_image/algorithms/missing.py has the size of this struct.
template <typename T>
struct alignas(16) KernelSum {
  Wide<T> sum;
  double norm;

  // Rounding the taps to T could have made a sum of this size.
  __device__ bool counts_as_zero() const {
    return magnitude(sum) <= 4 * (kSame<Real<T>, float> ? 0x1p-23 : 0x1p-52) * norm;
  }
};

}  // namespace cuconv
