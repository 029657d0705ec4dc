// Hopper's asynchronous tensor-core instructions, for sm_90a alone. The four warps of a warpgroup
// call them together.
//
// The emulator replaces this header with tests/emulator/include/common/wgmma.cuh.
#pragma once

#include "common/matrix_descriptor.cuh"
#include "common/types.cuh"

namespace cuconv {

// Lets tensor cores see what this thread has written to shared memory, after the next barrier.
__device__ inline void publish_to_warpgroups() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void open_product_group() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void close_product_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all groups of products but the latest kPending.
template <int kPending>
__device__ inline void wait_for_product_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from reading these sums before the wait for them.
template <int kAcross>
__device__ inline void hold_back(float (&accumulators)[kAcross][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kAcross; ++i) {
    asm volatile("" : "+f"(accumulators[i / 4][i % 4])::"memory");
  }
}

// One of the block's 16 barriers, for so many threads in whole warps. __syncthreads has number 0.
template <int kThreads>
__device__ inline void sync_some_threads(unsigned barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

// Lowers the registers of each of the group's threads to kCount, for other groups to take.
template <int kCount>
__device__ inline void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
__device__ inline void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// The instruction names each sum. CUCONV_TO_n applies X to fragments 2 to n - 1, two at a time: to
// the index of the first, and the numbers of their eight operands.
#define CUCONV_TO_2(X)
#define CUCONV_TO_4(X) CUCONV_TO_2(X) X(2, 11, 12, 13, 14, 15, 16, 17, 18)
#define CUCONV_TO_6(X) CUCONV_TO_4(X) X(4, 19, 20, 21, 22, 23, 24, 25, 26)
#define CUCONV_TO_8(X) CUCONV_TO_6(X) X(6, 27, 28, 29, 30, 31, 32, 33, 34)
#define CUCONV_TO_10(X) CUCONV_TO_8(X) X(8, 35, 36, 37, 38, 39, 40, 41, 42)
#define CUCONV_TO_12(X) CUCONV_TO_10(X) X(10, 43, 44, 45, 46, 47, 48, 49, 50)
#define CUCONV_TO_14(X) CUCONV_TO_12(X) X(12, 51, 52, 53, 54, 55, 56, 57, 58)
#define CUCONV_TO_16(X) CUCONV_TO_14(X) X(14, 59, 60, 61, 62, 63, 64, 65, 66)
#define CUCONV_TO_18(X) CUCONV_TO_16(X) X(16, 67, 68, 69, 70, 71, 72, 73, 74)
#define CUCONV_TO_20(X) CUCONV_TO_18(X) X(18, 75, 76, 77, 78, 79, 80, 81, 82)
#define CUCONV_TO_22(X) CUCONV_TO_20(X) X(20, 83, 84, 85, 86, 87, 88, 89, 90)
#define CUCONV_TO_24(X) CUCONV_TO_22(X) X(22, 91, 92, 93, 94, 95, 96, 97, 98)
#define CUCONV_TO_26(X) CUCONV_TO_24(X) X(24, 99, 100, 101, 102, 103, 104, 105, 106)
#define CUCONV_TO_28(X) CUCONV_TO_26(X) X(26, 107, 108, 109, 110, 111, 112, 113, 114)
#define CUCONV_TO_30(X) CUCONV_TO_28(X) X(28, 115, 116, 117, 118, 119, 120, 121, 122)
#define CUCONV_TO_32(X) CUCONV_TO_30(X) X(30, 123, 124, 125, 126, 127, 128, 129, 130)
#define CUCONV_NAMES(i, a, b, c, d, e, f, g, h) \
  ", %" #a ", %" #b ", %" #c ", %" #d ", %" #e ", %" #f ", %" #g ", %" #h
#define CUCONV_FRAGMENT(i)                                                      \
  "+f"(accumulators[i][0]), "+f"(accumulators[i][1]), "+f"(accumulators[i][2]), \
      "+f"(accumulators[i][3])
#define CUCONV_SUMS(i, ...) , CUCONV_FRAGMENT(i), CUCONV_FRAGMENT(i + 1)
// Only 16-bit operands can be transposed. The two flags for that are the operands after the sums.
#define CUCONV_TRANSPOSES(first, second) ", %" #first ", %" #second
#define CUCONV_NO_TRANSPOSES(first, second)
// clang-format off
#define CUCONV_WIDTH(across, columns, first, second, types, flags)                            \
  if constexpr (kAcross == across) {                                                          \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; "                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #columns types                           \
                 " {%3, %4, %5, %6, %7, %8, %9, %10" CUCONV_TO_##across(CUCONV_NAMES) "}, "   \
                 "%0, %1, p, 1, 1" flags(first, second) "; }"                                 \
                 : "+l"(left), "+l"(right), "+r"(adding)                                      \
                   CUCONV_SUMS(0, 0) CUCONV_TO_##across(CUCONV_SUMS)                          \
                 : "n"(int{kLeftByTerms}), "n"(int{kRightByTerms}));                          \
  }
// clang-format on
#define CUCONV_ANY_WIDTH(types, flags)          \
  CUCONV_WIDTH(4, 32, 19, 20, types, flags)     \
  CUCONV_WIDTH(6, 48, 27, 28, types, flags)     \
  CUCONV_WIDTH(8, 64, 35, 36, types, flags)     \
  CUCONV_WIDTH(10, 80, 43, 44, types, flags)    \
  CUCONV_WIDTH(12, 96, 51, 52, types, flags)    \
  CUCONV_WIDTH(14, 112, 59, 60, types, flags)   \
  CUCONV_WIDTH(16, 128, 67, 68, types, flags)   \
  CUCONV_WIDTH(18, 144, 75, 76, types, flags)   \
  CUCONV_WIDTH(20, 160, 83, 84, types, flags)   \
  CUCONV_WIDTH(22, 176, 91, 92, types, flags)   \
  CUCONV_WIDTH(24, 192, 99, 100, types, flags)  \
  CUCONV_WIDTH(26, 208, 107, 108, types, flags) \
  CUCONV_WIDTH(28, 224, 115, 116, types, flags) \
  CUCONV_WIDTH(30, 240, 123, 124, types, flags) \
  CUCONV_WIDTH(32, 256, 131, 132, types, flags)

// Starts to add a k-step of 64 rows times 8 * kAcross columns to `accumulators`, or if not `adding`
// to replace them. The columns are stored as rows, unless `describe_terms` has described them, and
// floats are taken as TF32. Each warp gets 16 of the rows, in fragments as `mma` has them.
template <typename E, bool kLeftByTerms = false, bool kRightByTerms = false, int kAcross>
__device__ inline void start_product(float (&accumulators)[kAcross][4], MatrixDescriptor left,
                                     MatrixDescriptor right, unsigned adding = true) {
  static_assert(kAcross % 2 == 0 && kAcross >= 4 && kAcross <= 32,
                "a product has 32 to 256 columns, in steps of 16");
  if constexpr (kSame<E, Half>) {
    CUCONV_ANY_WIDTH("k16.f32.f16.f16", CUCONV_TRANSPOSES)
  } else if constexpr (kSame<E, BFloat16>) {
    CUCONV_ANY_WIDTH("k16.f32.bf16.bf16", CUCONV_TRANSPOSES)
  } else {
    static_assert(kSame<E, float> && !kLeftByTerms && !kRightByTerms,
                  "besides 16-bit floats, warpgroups take only rows of TF32");
    CUCONV_ANY_WIDTH("k8.f32.tf32.tf32", CUCONV_NO_TRANSPOSES)
  }
}

// Operand 0 only keeps the numbers of the sums as they are above.
// clang-format off
#define CUCONV_WORDS_WIDTH(across, columns, words)                                            \
  if constexpr (kAcross == across) {                                                          \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; "                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #columns "k8.f32.tf32.tf32"              \
                 " {%3, %4, %5, %6, %7, %8, %9, %10" CUCONV_TO_##across(CUCONV_NAMES) "}, "   \
                 words ", %1, p, 1, 1; }"                                                     \
                 : "=r"(unused), "+l"(right), "+r"(adding)                                    \
                   CUCONV_SUMS(0, 0) CUCONV_TO_##across(CUCONV_SUMS)                          \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]));                   \
  }
// clang-format on

// Starts a TF32 product whose left operand is in each warp's registers, as `mma` has it. Those
// registers must not change before the wait for the product.
template <int kAcross>
__device__ inline void start_product_of_words(float (&accumulators)[kAcross][4],
                                              const unsigned (&left)[4], MatrixDescriptor right,
                                              unsigned adding = true) {
  static_assert(kAcross == 4 || kAcross == 8 || kAcross == 16, "32, 64 or 128 columns");
  [[maybe_unused]] unsigned unused;
  CUCONV_WORDS_WIDTH(4, 32, "{%19, %20, %21, %22}")
  CUCONV_WORDS_WIDTH(8, 64, "{%35, %36, %37, %38}")
  CUCONV_WORDS_WIDTH(16, 128, "{%67, %68, %69, %70}")
}

#undef CUCONV_WORDS_WIDTH
#undef CUCONV_NAMES
#undef CUCONV_FRAGMENT
#undef CUCONV_SUMS
#undef CUCONV_TRANSPOSES
#undef CUCONV_NO_TRANSPOSES
#undef CUCONV_WIDTH
#undef CUCONV_ANY_WIDTH

}  // namespace cuconv
