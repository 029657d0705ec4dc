// Everything that only a GPU compiler understands, behind small named wrappers.
//
// The emulator replaces this one header with tests/emulator/include/common/ptx.cuh.
#pragma once

namespace cuconv {

// The block's dynamic shared memory, aligned to 16 bytes.
template <typename T>
__device__ inline T* shared_memory() {
  extern __shared__ __align__(16) unsigned char dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
}

// Starts a copy from global to shared memory that occupies no register while it is in flight.
template <typename T>
__device__ inline void copy_async(T* shared, const T* global) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16,
                "cp.async moves 4, 8 or 16 bytes");
#if __CUDA_ARCH__ >= 800
  const unsigned address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (sizeof(T) == 16) {  // Only this size may pass by the L1 cache.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(global),
                 "n"(sizeof(T)));
  }
#else
  *shared = *global;
#endif
}

// Waits for this thread's copies. Other threads see them after the next barrier.
__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Stores an aligned value to global memory in one instruction. Left to itself, the compiler loses
// track of the alignment of a computed address and stores element by element.
template <typename T>
__device__ inline void store_whole(T* global, const T& value) {
  const unsigned* const words = reinterpret_cast<const unsigned*>(&value);
  if constexpr (sizeof(T) == 16) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(global), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3]));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(global), "r"(words[0]), "r"(words[1]));
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("st.global.b32 [%0], %1;" ::"l"(global), "r"(words[0]));
  } else {
    *global = value;
  }
}

// `value`, which the optimiser can then no longer treat as a constant.
__device__ inline int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

__device__ inline float half_bits_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short float_to_half_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

}  // namespace cuconv
