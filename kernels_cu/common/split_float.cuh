// A float as two parts in TF32, for 3xTF32:  whole = high + low / kLowScale.
//
// The split holds over float32's whole range. The high part never rounds up to infinity, and the
// low part is scaled, since it would otherwise underflow for values below about 1e-31.
#pragma once

#include "common/mma.cuh"

namespace cuconv {

// The scaled low part is still smaller than the whole, so its products overflow no sooner.
constexpr float kLowScale = 0x1p10f;
constexpr float kBFloatLowScale = 0x1p7f;

__device__ inline float to_tf32(float value) {
  return __uint_as_float(round_to_tf32(__float_as_uint(value)));
}

// The factor adds about half a unit of TF32's last place, so the cut is nearly a rounding.
__device__ inline float high_part(float whole) {
  const float raised = multiply_towards_zero(whole, 1 + 0x1.66p-12f);
  return __uint_as_float(__float_as_uint(raised) & kTf32Bits);
}

// An infinity gets a low part of NaN.
__device__ inline void split_finite(float whole, float& high, float& low) {
  high = high_part(whole);
  low = scaled_difference(whole, high, kLowScale);
}

// Undoes `split_finite`, for an infinity too.
__device__ inline float joined(float high, float low) {
  return is_finite(high) ? fma(low, 1 / kLowScale, high) : high;
}

// An infinity or NaN is its own low part, and has a high part of 1 or -1. So it meets only high
// parts, which are zero just where their floats are, and gives what a plain product would.
__device__ inline void split_float(float whole, float& high, float& low) {
  high = is_finite(whole) ? high_part(whole) : copysignf(1, whole);
  low = scaled_difference(whole, high, kLowScale);
}

// The same with a high part in bfloat16, and a low part that is scaled by kBFloatLowScale.
__device__ inline void split_to_bfloat16(float whole, float& high, float& low) {
  const float cut = __uint_as_float(__float_as_uint(whole) & 0xffff0000);
  high = is_finite(whole) ? cut : copysignf(1, whole);
  low = scaled_difference(whole, high, kBFloatLowScale);
}

}  // namespace cuconv
