// How a filter's terms become its output, as in scipy.ndimage.
//
// A Laplacian adds a term for each axis, and a gradient's magnitude takes the root of their
// squares. SciPy holds every pass and term in the output's type, so integers are truncated, and
// then wrap.
#pragma once

#include "common/types.cuh"

namespace cuconv {

template <typename Y>
constexpr bool kIsInteger = !kIsFloat<Real<Y>> && !kSame<Y, Half> && !kSame<Y, BFloat16>;

template <typename Y, typename T>
__device__ inline Y truncated(T value) {
  if constexpr (sizeof(Y) < 4) {
    return static_cast<Y>(static_cast<int>(value));
  } else if constexpr (kSame<Y, unsigned long long>) {
    return value < 0 ? static_cast<Y>(static_cast<index_t>(value)) : static_cast<Y>(value);
  } else {
    return static_cast<Y>(static_cast<index_t>(value));
  }
}

// A bound on a sum's rounding error. A sum that is so little short of a whole number counts as it.
struct Rounding {
  double relative;
  double absolute;

  __device__ double rounded_outwards(double sum) const {
    const double error = lesser(relative * fabs(sum) + absolute, 0x1p-6);
    return sum < 0 ? sum - error : sum + error;
  }
};

// A pass's result as the next pass reads it.
template <typename Y, typename T>
__device__ inline T as_stored(T sum) {
  if constexpr (kIsInteger<Y> && sizeof(Y) < 4) {
    return opaque(int{truncated<Y>(sum)});  // An `int` converts faster than a narrower integer.
  } else if constexpr (kIsInteger<Y>) {
    return truncated<Y>(sum);
  } else {
    return sum;
  }
}

template <typename R>
__device__ inline Complex<R> principal_root(Complex<R> value) {
  const R larger = sqrt((magnitude(value) + fabs(value.re)) / 2);
  const R smaller = larger == 0 ? 0 : fabs(value.im) / (2 * larger);
  const Complex<R> root = value.re < 0 ? Complex<R>{smaller, larger} : Complex<R>{larger, smaller};
  return conjugate_if(value.im < 0, root);
}

// With kAdds, y holds the total of earlier terms. With kRoots, these terms are the last.
template <typename Y, typename T, bool kAdds, bool kSquares, bool kRoots>
struct Combination {
  using Total = Select<kIsInteger<Y>, Select<sizeof(Y) == 8, unsigned long long, unsigned>, T>;

  __device__ static Total term(T sum) {
    Total value;
    if constexpr (kIsInteger<Y>) {
      value = truncated<Y>(sum);
    } else {
      value = sum;
    }
    return kSquares ? value * value : value;
  }

  __device__ static Y result(Total total, const Y* y) {
    if constexpr (kAdds) {
      total = total + convert<Total>(*y);
    }
    if constexpr (!kRoots) {
      return convert<Y>(total);
    } else if constexpr (kIsInteger<Y>) {
      return truncated<Y>(sqrt(static_cast<T>(greater<Y>(total, 0))));
    } else if constexpr (kIsComplex<T>) {
      return convert<Y>(principal_root(total));
    } else {
      return convert<Y>(sqrt(total));
    }
  }
};

}  // namespace cuconv
