// Element types, their arithmetic and the conversions between them, with no toolkit header.
#pragma once

#include "common/ptx.cuh"

namespace cuconv {

using index_t = long long;

struct Half {
  unsigned short bits;
};

struct BFloat16 {
  unsigned short bits;
};

template <typename R>
struct alignas(2 * sizeof(R)) Complex {
  R re;
  R im;
};

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

template <typename T>
struct RealPart {
  using type = T;
};
template <typename R>
struct RealPart<Complex<R>> {
  using type = R;
};
template <typename T>
using Real = typename RealPart<T>::type;

template <bool kCondition, typename Then, typename Else>
struct Selection {
  using type = Then;
};
template <typename Then, typename Else>
struct Selection<false, Then, Else> {
  using type = Else;
};
template <bool kCondition, typename Then, typename Else>
using Select = typename Selection<kCondition, Then, Else>::type;

template <typename T>
constexpr bool kIsComplex = !kSame<T, Real<T>>;
template <typename T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;
template <typename T>
using Wide = Select<kIsComplex<T>, Complex<double>, double>;

// A sample in which NaN stands for a missing value. That converts to 0, and any other to itself, or
// with kAsPresence to 1. So any kernel can convolve either without a pass of its own.
template <typename X, bool kAsPresence>
struct MaybeMissing {
  X sample;
};

template <typename I>
__device__ constexpr I lesser(I a, I b) {
  return a < b ? a : b;
}

template <typename I>
__device__ constexpr I greater(I a, I b) {
  return a < b ? b : a;
}

// `value` brought into [0, limit], where it fits 32 bits.
__device__ constexpr int clamp_to(index_t value, int limit) {
  return static_cast<int>(greater<index_t>(0, lesser<index_t>(value, limit)));
}

__device__ constexpr int round_up(int value, int multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

__device__ constexpr int floor_log2(int value) {
  return value > 1 ? 1 + floor_log2(value / 2) : 0;
}

template <typename R>
__device__ inline Complex<R> operator+(Complex<R> a, Complex<R> b) {
  return {a.re + b.re, a.im + b.im};
}

template <typename R>
__device__ inline Complex<R> operator-(Complex<R> a, Complex<R> b) {
  return {a.re - b.re, a.im - b.im};
}

template <typename R>
__device__ inline Complex<R> operator*(Complex<R> a, Complex<R> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <typename R>
__device__ inline Complex<R> operator*(R a, Complex<R> b) {
  return {a * b.re, a * b.im};
}

template <typename T>
__device__ inline Real<T> magnitude(T value) {
  if constexpr (kIsComplex<T>) {
    return sqrt(value.re * value.re + value.im * value.im);
  } else {
    return value < 0 ? -value : value;
  }
}

// a * b + c, in the fewest fused multiply-adds.
template <typename A, typename T>
__device__ inline T multiply_add(A a, T b, T c) {
  if constexpr (kIsComplex<A>) {
    return {(c.re + a.re * b.re) - a.im * b.im, (c.im + a.re * b.im) + a.im * b.re};
  } else {
    return a * b + c;
  }
}

template <typename T>
__device__ inline T conjugate_if(bool wanted, T value) {
  if constexpr (kIsComplex<T>) {
    value.im = wanted ? -value.im : value.im;
  }
  return value;
}

template <typename T>
__device__ inline bool is_finite(T value) {
  if constexpr (kIsComplex<T>) {
    return isfinite(value.re) && isfinite(value.im);
  } else if constexpr (kIsFloat<T>) {
    return isfinite(value);
  } else {
    return true;
  }
}

template <typename T>
__device__ inline bool is_nan(T value) {
  if constexpr (kIsComplex<T>) {
    return is_nan(value.re) || is_nan(value.im);
  } else {
    return value != value;
  }
}

template <typename T>
__device__ inline T not_a_number() {
  if constexpr (kIsComplex<T>) {
    return {not_a_number<Real<T>>(), not_a_number<Real<T>>()};
  } else {
    return __uint_as_float(0x7fc00000);
  }
}

// Converts as NumPy does, but a float is rounded to the nearest integer, which then wraps: that
// recovers an integer sum from a transform.
template <typename To, typename From>
__device__ inline To convert(From value) {
  if constexpr (kSame<To, From>) {
    return value;
  } else if constexpr (kSame<From, Half>) {
    return convert<To>(half_bits_to_float(value.bits));
  } else if constexpr (kSame<From, BFloat16>) {
    return convert<To>(__uint_as_float(unsigned{value.bits} << 16));
  } else if constexpr (kIsComplex<From>) {
    return {convert<Real<To>>(value.re), convert<Real<To>>(value.im)};
  } else if constexpr (kIsComplex<To>) {
    return {convert<Real<To>>(value), 0};
  } else if constexpr (kSame<To, Half>) {
    return {float_to_half_bits(static_cast<float>(value))};
  } else if constexpr (kSame<To, BFloat16>) {
    return {float_to_bfloat16_bits(static_cast<float>(value))};
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    return static_cast<To>(llrint(value - 0x1p64 * rint(value * 0x1p-64)));
  } else {
    return static_cast<To>(value);
  }
}

template <typename To, typename X, bool kAsPresence>
__device__ inline To convert(MaybeMissing<X, kAsPresence> value) {
  const To sample = convert<To>(value.sample);
  return is_nan(sample) ? To{} : kAsPresence ? convert<To>(1.0f) : sample;
}

}  // namespace cuconv
