// Keeps a transform's values within the range of their type.
//
// A transform of N points grows by up to N and is then divided by N, so it can overflow or flush to
// zero where no product of the convolution would. The range of a float type is therefore cut into
// five *bands* of magnitude. An operand outside the middle one, 2^-31 to 2^33 for float, is scaled
// into it by a power of two, which is exact, and the results are scaled back.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// A *level* is the top 32 bits of a magnitude. Levels are ordered as the magnitudes are, with NaN
// above infinity, and compare in one integer instruction for float and double alike.
using Level = unsigned;

constexpr unsigned kSignBit = 1u << 31;
template <typename R>
constexpr Level kOctave = kSame<R, float> ? 1u << 23 : 1u << 20;  // Also the least normal number.
template <typename R>
constexpr Level kInfinite = kSignBit - kOctave<R>;

template <typename R>
__device__ inline unsigned top_bits(R value) {
  if constexpr (kSame<R, float>) {
    return __float_as_uint(value);
  } else {
    return __double_as_longlong(value) >> 32;
  }
}

template <typename R>
__device__ inline R from_level(Level level) {
  if constexpr (kSame<R, float>) {
    return __uint_as_float(level);
  } else {
    return __longlong_as_double(index_t{level} << 32);
  }
}

// A complex number counts as its larger part.
template <typename T>
__device__ inline Real<T> larger_part(T value) {
  if constexpr (kIsComplex<T>) {
    return fmax(fabs(value.re), fabs(value.im));
  } else {
    return fabs(value);
  }
}

template <typename T>
__device__ inline Level level_of(T value) {
  if constexpr (kIsComplex<T>) {
    return greater(level_of(value.re), level_of(value.im));
  } else {
    return top_bits(value) & ~kSignBit;
  }
}

// The highest level among some values, with the lowest bit set if any of them is negative.
struct Survey {
  unsigned bits;

  // As integers, the largest signed word is the highest positive value, and the largest unsigned
  // one the lowest negative. Hopper takes the maximum of three integers in one instruction.
  template <typename R, int kCount>
  __device__ __forceinline__ static Survey of(const Complex<R> (&points)[kCount]) {
    int highest = 0;
    unsigned lowest = 0;
#pragma unroll
    for (const Complex<R>& point : points) {
      const unsigned re = top_bits(point.re), im = top_bits(point.im);
      highest = greater<int>(greater<int>(re, im), highest);
      lowest = greater(greater(re, im), lowest);
    }
    return {greater<unsigned>(highest, lowest & ~kSignBit) & ~1u | lowest > kSignBit};
  }

  __device__ Level level() const {
    return bits & ~1u;
  }

  __device__ bool has_negative() const {
    return bits & 1;
  }
};

constexpr int kBands = 5;
constexpr int kMiddleBand = 2;

__device__ inline int band_of(Level level) {
  return (level + (1u << 28)) >> 29;
}

// A power of two, in steps of an eighth of the exponent's range: 2^32 for float, 2^256 for double.
struct Gain {
  int steps;

  // The gain that takes a band into the middle one. The outer bands are half as wide as the others.
  __device__ static Gain for_band(int band) {
    return {greater(-3, lesser(2 * (kMiddleBand - band), 3))};
  }

  template <typename T>
  __device__ T applied(T value) const {
    return power<Real<T>>(2 * steps) * value;
  }

  // The inverse of two operands' gains may itself be out of range, so it is applied in two halves.
  template <typename T>
  __device__ T undone(T value) const {
    if constexpr (kIsComplex<T>) {
      return {undone(value.re), undone(value.im)};
    } else {
      const T half = power<T>(-steps);
      const T whole = value * half * half;
      // Rounding error must not turn the largest finite number, a common marker, into infinity.
      const bool barely_overflows = !isfinite(whole) && isfinite(value * T(0.9999) * half * half);
      constexpr T kLargest = kSame<T, float> ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
      return barely_overflows ? (value < 0 ? -kLargest : kLargest) : whole;
    }
  }

 private:
  template <typename R>
  __device__ static R power(int half_steps) {
    return from_level<R>(top_bits(R{1}) + half_steps * (1 << 27));
  }
};

}  // namespace cuconv
