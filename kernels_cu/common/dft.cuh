// Discrete Fourier transforms of up to 16 points, in one thread's registers.
//
// Radix 2, decimated in time, with a butterfly of six fused multiply-adds. A plain transform of 16
// points costs 148 instructions. One that first multiplies point j by w^j costs 208, because w only
// changes the butterflies' roots. Multiplying the points themselves would bring it to 252.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// Angles that are known at compile time count in this fraction of a turn.
constexpr int kTurn = 128;
constexpr int kQuarterTurn = kTurn / 4;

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

// value * exp(-2 pi i angle / kTurn). Quarter turns cost nothing.
template <typename R>
__device__ __forceinline__ Complex<R> turned(Complex<R> value, int angle) {
  // clang-format off
  constexpr double kCosine[kQuarterTurn] = {
      1.0, 0.9987954562051724, 0.9951847266721969, 0.989176509964781,
      0.9807852804032304, 0.970031253194544, 0.9569403357322088, 0.9415440651830208,
      0.9238795325112867, 0.9039892931234433, 0.881921264348355, 0.8577286100002721,
      0.8314696123025452, 0.8032075314806449, 0.773010453362737, 0.7409511253549591,
      0.7071067811865476, 0.6715589548470184, 0.6343932841636455, 0.5956993044924334,
      0.5555702330196022, 0.5141027441932218, 0.47139673682599764, 0.4275550934302821,
      0.3826834323650898, 0.33688985339222005, 0.2902846772544624, 0.2429801799032639,
      0.19509032201612828, 0.14673047445536175, 0.0980171403295606, 0.049067674327418015,
  };
  // clang-format on
  if (const int rest = angle & (kQuarterTurn - 1)) {
    value = value * Complex<R>{R(kCosine[rest]), R(-kCosine[kQuarterTurn - rest])};
  }
  if (angle & kQuarterTurn) {
    value = {value.im, -value.re};
  }
  return angle & 2 * kQuarterTurn ? Complex<R>{-value.re, -value.im} : value;
}

// Transforms points[j] * turned(w, angle)^j in place, in natural order and without scaling.
// With kTwiddled, powers[b] is w^(2^b). Otherwise w is 1.
template <int kSize, bool kInverse, bool kTwiddled, typename R>
__device__ __forceinline__ void dft(Complex<R>* points, int angle, const Complex<R>* powers) {
  if constexpr (kSize > 1) {
    constexpr int kHalf = kSize / 2;
    Complex<R> even[kHalf];
    Complex<R> odd[kHalf];
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      even[i] = points[2 * i];
      odd[i] = points[2 * i + 1];
    }
    dft<kHalf, kInverse, kTwiddled>(even, 2 * angle, powers + kTwiddled);
    dft<kHalf, kInverse, kTwiddled>(odd, 2 * angle, powers + kTwiddled);
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      const int whole = angle + (kInverse ? -i : i) * (kTurn / kSize);
      if (!kTwiddled && whole % kQuarterTurn == 0) {
        points[i] = even[i] + turned(odd[i], whole);
        points[i + kHalf] = even[i] - turned(odd[i], whole);
      } else {
        const Complex<R> root = turned(kTwiddled ? *powers : Complex<R>{1, 0}, whole);
        const Complex<R> sum = multiply_add(root, odd[i], even[i]);
        points[i] = sum;
        // Written as a product, the doubling would become an addition of its own.
        points[i + kHalf] = {fma(R{2}, even[i].re, -sum.re), fma(R{2}, even[i].im, -sum.im)};
      }
    }
  }
}

}  // namespace cuconv
