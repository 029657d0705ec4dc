// Host twins of the wrappers in kernels_cu/common/mma.cuh.
#pragma once

#include "common/types.cuh"

namespace cuconv {

constexpr unsigned kTf32Bits = 0xffffe000;

template <bool kTransposed = false, int kCount>
inline void load_matrices(unsigned (&words)[kCount], const void* row) {
  emulator::load_matrices(words, kCount, kTransposed, row);
}

inline void store_matrices_transposed(void* column, const unsigned (&words)[4]) {
  emulator::store_matrices_transposed(column, words);
}

template <typename E>
inline unsigned round_to_word(float first, float second) {
  return convert<E>(first).bits | unsigned{convert<E>(second).bits} << 16;
}

inline unsigned round_to_tf32(unsigned bits) {
  return isfinite(__uint_as_float(bits)) ? (bits + 0x1000) & kTf32Bits : bits;
}

// The checks on each access would take most of a test's time, and these are all to registers.
#define UNCHECKED __attribute__((no_sanitize("kernel-address", "alignment")))

template <typename E, typename W, int kWords>
UNCHECKED void unpack(double* values, const W (&words)[kWords]) {
  for (unsigned i = 0; i < sizeof(words) / sizeof(E); ++i) {
    if constexpr (kSame<E, float>) {
      values[i] = __uint_as_float(words[i] & kTf32Bits);
    } else {
      values[i] = convert<double>(reinterpret_cast<const E*>(words)[i]);
    }
  }
}

// As tensor cores do.
UNCHECKED inline void add_towards_zero(float& sum, double product) {
  const double exact = sum + product;
  const float nearest = exact;
  const bool grew = __builtin_fabs(nearest) > __builtin_fabs(exact) && isfinite(nearest);
  sum = __uint_as_float(__float_as_uint(nearest) - grew);
}

template <typename A, typename B, typename Sum, typename W>
UNCHECKED void mma(Sum (&sums)[4], const W (&a)[4], const W (&b)[2]) {
  double left[16], right[8], products[4];
  unpack<A>(left, a);
  unpack<B>(right, b);
  emulator::multiply_fragments(products, left, right, sizeof(W) / sizeof(A));
  for (int i = 0; i < 4; ++i) {
    if constexpr (kSame<Sum, float>) {
      add_towards_zero(sums[i], products[i]);
    } else {
      sums[i] += convert<Sum>(products[i]);
    }
  }
}

}  // namespace cuconv
