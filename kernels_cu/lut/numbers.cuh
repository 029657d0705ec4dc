// From an operand to its place in the table, and from a sum to the result.
//
// cuconv/_lut/algorithms/ fills the structs of this folder. Strides count bytes.
#pragma once

#include "common/items.cuh"
#include "common/vector.cuh"

namespace cuconv {

template <typename E>
constexpr bool kIsInteger = !kIsFloat<E> && !kSame<E, Half> && !kSame<E, BFloat16>;

template <typename E>
__device__ inline bool is_nan_operand(E operand) {
  if constexpr (kIsInteger<E>) {
    return false;
  } else {
    return is_nan(convert<Select<kSame<E, double>, double, float>>(operand));
  }
}

// The values that an encoding has codes for.
struct Encoding {
  int least;
  int greatest;
  int by_magnitude;

  // An operand as one of those values. Only floats are scaled. NaN is 0 here, and makes
  // NaN of its outputs afterwards.
  template <typename E>
  __device__ int value_of(E operand, double inv_scale) const {
    if constexpr (kSame<E, unsigned long long>) {
      return lesser<E>(operand, greatest);
    } else if constexpr (kIsInteger<E>) {
      using Wide = Select<sizeof(E) < 4, int, index_t>;
      return greater<Wide>(least, lesser<Wide>(operand, greatest));
    } else {
      using Product = Select<kSame<E, double>, double, float>;
      const Product steps = convert<Product>(operand) * static_cast<Product>(inv_scale);
      return steps == steps ? round(greater<Product>(least, lesser<Product>(steps, greatest))) : 0;
    }
  }

  // A value's row or column in a table from split_table.cu.
  __device__ int index_of(int value) const {
    return by_magnitude ? magnitude(value) : value - least;
  }

  // Whether the entry is to be negated for it.
  __device__ bool negates(int value) const {
    return by_magnitude && value < 0;
  }
};

// Steps per unit. They change from call to call.
struct Scales {
  double x;
  double weight;  // Zero if each output channel has its own.

  __device__ double of_weight(const double* by_channel, index_t channel) const {
    return weight == 0 ? by_channel[channel] : weight;
  }
};

// What a float result is the sum divided by. An integer one ignores it.
template <typename Y>
__device__ inline double divisor_of(const Scales& scales, const double* by_channel,
                                    index_t channel) {
  return kIsInteger<Y> ? 1 : scales.x * scales.of_weight(by_channel, channel);
}

template <typename Y>
__device__ inline Y result_of(index_t sum, double divisor, Y bias) {
  if constexpr (kIsInteger<Y>) {
    return static_cast<unsigned long long>(sum) + bias;
  } else {
    return convert<Y>(sum / divisor + convert<double>(bias));
  }
}

// A table as the kernels read it: one or two *planes* of 16-bit entries, the low one first. A plane
// has a last row of zeros.
constexpr int kTableSide = 256;
constexpr int kPlaneEntries = (kTableSide + 1) * kTableSide;

}  // namespace cuconv
