// Hopper's asynchronous tensor-core instructions, for sm_90a alone. The four warps of a *warp
// group* call them together.
//
// The emulator replaces this header with tests/emulator/include/common/wgmma.cuh.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// Lets tensor cores see what this thread has written to shared memory, after the next barrier.
__device__ inline void publish_to_warp_groups() {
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

// Keeps the compiler from reading a sum before the wait for it.
__device__ inline void hold_back(float& sum) {
  asm volatile("" : "+f"(sum)::"memory");
}

// Describes `SwizzledRows` of kRowBytes each, from an address within the first.
template <int kRowBytes>
__device__ inline unsigned long long describe_rows(unsigned address) {
  constexpr unsigned long long kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  constexpr unsigned long long kEightRows = 8 * kRowBytes / 16;
  return kSwizzle << 62 | kEightRows << 32 | (1 << 16 | address % (1 << 18) / 16);
}

#define CUCONV_4(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define CUCONV_16(i) CUCONV_4(i), CUCONV_4(i + 1), CUCONV_4(i + 2), CUCONV_4(i + 3)
#define CUCONV_32(i) CUCONV_16(i), CUCONV_16(i + 4)
#define CUCONV_NAMES_32                                                    \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define CUCONV_NAMES_64                                                                \
  CUCONV_NAMES_32                                                                      \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define CUCONV_NAMES_128                                                           \
  CUCONV_NAMES_64                                                                  \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, "            \
  "%77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, "              \
  "%90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, "           \
  "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, " \
  "%116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define CUCONV_WGMMA(shape, type, names, operands, ...)                               \
  asm volatile("wgmma.mma_async.sync.aligned." shape ".f32." type "." type " {" names \
               "}, " operands ", 1, 1, 1, 0, 0;"                                      \
               : __VA_ARGS__                                                          \
               : "l"(left), "l"(right))
#define CUCONV_ANY_WIDTH(type)                                                                   \
  if constexpr (kAcross == 8) {                                                                  \
    CUCONV_WGMMA("m64n64k16", type, CUCONV_NAMES_32, "%32, %33", CUCONV_32(0));                  \
  } else if constexpr (kAcross == 16) {                                                          \
    CUCONV_WGMMA("m64n128k16", type, CUCONV_NAMES_64, "%64, %65", CUCONV_32(0), CUCONV_32(8));   \
  } else {                                                                                       \
    static_assert(kAcross == 32, "a product has 64, 128 or 256 columns");                        \
    CUCONV_WGMMA("m64n256k16", type, CUCONV_NAMES_128, "%128, %129", CUCONV_32(0), CUCONV_32(8), \
                 CUCONV_32(16), CUCONV_32(24));                                                  \
  }

// Starts to add a slice of 64 rows times 8 * kAcross columns, of 16-bit floats in shared memory.
// The columns are stored as rows. Each warp gets 16 of the rows, in fragments as `mma` has them.
template <typename E, int kLeftRowBytes, int kRightRowBytes, int kAcross>
__device__ inline void start_product(float (&sums)[kAcross][4], unsigned left_address,
                                     unsigned right_address) {
  const unsigned long long left = describe_rows<kLeftRowBytes>(left_address);
  const unsigned long long right = describe_rows<kRightRowBytes>(right_address);
  if constexpr (kSame<E, Half>) {
    CUCONV_ANY_WIDTH("f16")
  } else {
    static_assert(kSame<E, BFloat16>, "warp groups take only 16-bit floats");
    CUCONV_ANY_WIDTH("bf16")
  }
}

#undef CUCONV_4
#undef CUCONV_16
#undef CUCONV_32
#undef CUCONV_NAMES_32
#undef CUCONV_NAMES_64
#undef CUCONV_NAMES_128
#undef CUCONV_WGMMA
#undef CUCONV_ANY_WIDTH

}  // namespace cuconv
