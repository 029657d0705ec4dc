// The tensor cores' instructions, for sm_80 and later. All lanes of a warp call them together.
//
// The emulator replaces this header with tests/emulator/include/common/mma.cuh.
#pragma once

#include "common/types.cuh"

namespace cuconv {

constexpr unsigned kTf32Bits = 0xffffe000;  // Tensor cores read these bits of a float.

#define CUCONV_LOAD_MATRICES(form)                                                \
  if constexpr (kCount == 4) {                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form " {%0, %1, %2, %3}, [%4];"  \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
                 : "r"(shared_address(row))                                       \
                 : "memory");                                                     \
  } else {                                                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" form " {%0, %1}, [%2];"          \
                 : "=r"(words[0]), "=r"(words[1])                                 \
                 : "r"(shared_address(row))                                       \
                 : "memory");                                                     \
  }

// Loads two or four matrices of 8 rows by 4 words. Lane 8 * i + r names row r of matrix i, and lane
// 4 * r + k receives word k of row r of each, or of its transpose in 16-bit elements.
template <bool kTransposed = false, int kCount>
__device__ inline void load_matrices(unsigned (&words)[kCount], const void* row) {
  static_assert(kCount == 2 || kCount == 4, "a fragment has two or four matrices");
  if constexpr (kTransposed) {
    CUCONV_LOAD_MATRICES(".trans.shared.b16")
  } else {
    CUCONV_LOAD_MATRICES(".shared.b16")
  }
}

#undef CUCONV_LOAD_MATRICES

// Stores four matrices on sm_90, with each matrix of 16-bit elements transposed: lane 8 * i + r
// names where column r of matrix i goes.
__device__ inline void store_matrices_transposed(void* column, const unsigned (&words)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared_address(column)),
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

// Two floats, rounded to the 16-bit floats of one word.
template <typename E>
__device__ inline unsigned round_to_word(float first, float second) {
  unsigned word;
  if constexpr (kSame<E, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
  }
  return word;
}

// The bits of a float, rounded to the 11 that TF32 keeps. Tensor cores would cut the rest off.
__device__ inline unsigned round_to_tf32(unsigned bits) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

#define CUCONV_MMA(shape, types, sum, word)                                                    \
  asm volatile("mma.sync.aligned." shape ".row.col." types                                     \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"              \
               : "+" sum(accumulators[0]), "+" sum(accumulators[1]), "+" sum(accumulators[2]), \
                 "+" sum(accumulators[3])                                                      \
               : word(a[0]), word(a[1]), word(a[2]), word(a[3]), word(b[0]), word(b[1]))

// sums += a * b, for 16 rows by 8 words of elements A, and 8 words by 8 columns of elements B.
// Floats are taken as TF32. Lane 4 * q + m holds
//
//   a     word m of rows q and q + 8, then word m + 4 of the same;
//   b     words m and m + 4 of column q;
//   sums  columns 2m and 2m + 1 of row q, then of row q + 8.
template <typename A, typename B, typename Sum, typename W>
__device__ inline void mma(Sum (&accumulators)[4], const W (&a)[4], const W (&b)[2]) {
  if constexpr (kSame<A, Half>) {
    CUCONV_MMA("m16n8k16", "f32.f16.f16.f32", "f", "r");
  } else if constexpr (kSame<A, BFloat16>) {
    CUCONV_MMA("m16n8k16", "f32.bf16.bf16.f32", "f", "r");
  } else if constexpr (kSame<A, float>) {
    CUCONV_MMA("m16n8k8", "f32.tf32.tf32.f32", "f", "r");
  } else if constexpr (kSame<A, signed char> && kSame<B, signed char>) {
    CUCONV_MMA("m16n8k32", "s32.s8.s8.s32", "r", "r");
  } else if constexpr (kSame<A, signed char>) {
    CUCONV_MMA("m16n8k32", "s32.s8.u8.s32", "r", "r");
  } else if constexpr (kSame<B, signed char>) {
    CUCONV_MMA("m16n8k32", "s32.u8.s8.s32", "r", "r");
  } else if constexpr (kSame<A, unsigned char>) {
    CUCONV_MMA("m16n8k32", "s32.u8.u8.s32", "r", "r");
  } else {
    static_assert(kSame<A, double>, "tensor cores do not multiply this type");
#if __CUDA_ARCH__ >= 900
    CUCONV_MMA("m16n8k8", "f64.f64.f64.f64", "d", "d");
#else
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                   : "+d"(accumulators[i % 2 * 2]), "+d"(accumulators[i % 2 * 2 + 1])
                   : "d"(a[i]), "d"(b[i / 2]));
    }
#endif
  }
}

#undef CUCONV_MMA

}  // namespace cuconv
