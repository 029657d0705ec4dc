// Discrete Fourier transforms of up to 16 points, in one thread's registers.
//
// Radix 2, decimated in time. Once the loops are unrolled every root of unity is a constant, and
// 16 points cost 148 additions and fused multiply-adds.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// exp(2 pi i phase / 2^32).
template <typename R>
__device__ __forceinline__ Complex<R> unit_root(unsigned phase) {
  const R half_turns = static_cast<int>(phase) * R(0x1p-31);
  Complex<R> root;
  if constexpr (kSame<R, float>) {
    sincospif(half_turns, &root.im, &root.re);
  } else {
    sincospi(half_turns, &root.im, &root.re);
  }
  return root;
}

// (a, b) <- (a + w b, a - w b),  with w = exp(-2 pi i turn / 16), or its conjugate for kInverse.
template <bool kInverse, typename R>
__device__ __forceinline__ void butterfly(Complex<R>& a, Complex<R>& b, int turn) {
  constexpr double kCosine[] = {1, 0.92387953251128675613, 0.70710678118654752440,
                                0.38268343236508977173};
  constexpr double kTangent[] = {0, 0.41421356237309504880, 1, 2.41421356237309504880};
  Complex<R> turned = b;
  if (turn >= 4) {
    turned = kInverse ? Complex<R>{-b.im, b.re} : Complex<R>{b.im, -b.re};
  }
  // Writing the rest of w as cosine * (1 + i tangent) lets the cosine fuse with the additions.
  const R cosine = kCosine[turn % 4];
  const R tangent = kInverse ? kTangent[turn % 4] : -kTangent[turn % 4];
  if (turn % 4 != 0) {
    turned = {turned.re - tangent * turned.im, turned.im + tangent * turned.re};
  }
  b = a - cosine * turned;
  a = a + cosine * turned;
}

// Transforms points[0..kSize) in place, in natural order and without scaling.
template <int kSize, bool kInverse, typename R>
__device__ __forceinline__ void dft(Complex<R>* points) {
  static_assert(16 % kSize == 0, "the roots of unity cover 1, 2, 4, 8 and 16 points");
  if constexpr (kSize > 1) {
    constexpr int kHalf = kSize / 2;
    Complex<R> even[kHalf];
    Complex<R> odd[kHalf];
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      even[i] = points[2 * i];
      odd[i] = points[2 * i + 1];
    }
    dft<kHalf, kInverse>(even);
    dft<kHalf, kInverse>(odd);
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      butterfly<kInverse>(even[i], odd[i], i * (16 / kSize));
      points[i] = even[i];
      points[i + kHalf] = odd[i];
    }
  }
}

// A 16-point DFT in which sample j is first weighted by i^(j / 16).
template <bool kInverse, typename R>
__device__ __forceinline__ void right_angle_dft(Complex<R> (&points)[16]) {
  constexpr double kCosine[] = {1,
                                0.9951847266721969,
                                0.9807852804032304,
                                0.9569403357322088,
                                0.9238795325112867,
                                0.881921264348355,
                                0.8314696123025452,
                                0.773010453362737,
                                0.7071067811865476,
                                0.6343932841636455,
                                0.5555702330196022,
                                0.47139673682599764,
                                0.3826834323650898,
                                0.29028467725446233,
                                0.19509032201612825,
                                0.0980171403295606};
  if constexpr (kInverse) {
    dft<16, true>(points);
  }
#pragma unroll
  for (int j = 1; j < 16; ++j) {
    points[j] = points[j] * conjugate_if(kInverse, Complex<R>{R(kCosine[j]), R(kCosine[16 - j])});
  }
  if constexpr (!kInverse) {
    dft<16, false>(points);
  }
}

}  // namespace cuconv
