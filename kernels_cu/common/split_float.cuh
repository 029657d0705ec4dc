// A float as two parts in TF32, for products that gather in one set of sums.
#pragma once

#include "common/mma.cuh"

namespace cuconv {

__device__ inline float to_tf32(float value) {
  return __uint_as_float(round_to_tf32(__float_as_uint(value)));
}

// An infinity or NaN is its own low part, and has a high part of 1 or -1. So it meets only high
// parts, which are zero just where their floats are, and gives what a plain product would.
__device__ inline void split_float(float whole, float& high, float& low) {
  const float rounded = to_tf32(whole);
  high = is_finite(rounded) ? rounded : copysignf(1, whole);
  low = is_finite(rounded) ? whole - rounded : rounded;
}

}  // namespace cuconv
