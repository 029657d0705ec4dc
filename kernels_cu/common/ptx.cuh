// What only a GPU compiler understands, behind small named wrappers. Tensor cores are in mma.cuh.
//
// The emulator replaces this header with tests/emulator/include/common/ptx.cuh.
#pragma once

namespace cuconv {

// The block's dynamic shared memory, aligned as the widest swizzle needs.
template <typename T>
__device__ inline T* shared_memory() {
  extern __shared__ __align__(1024) unsigned char dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
}

__device__ inline unsigned shared_address(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

template <typename T>
__device__ inline T* shared_at(unsigned address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// Starts a copy from global to shared memory that occupies no register while it is in flight.
template <typename T>
__device__ inline void copy_async(T* shared, const T* global) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16,
                "cp.async moves 4, 8 or 16 bytes");
#if __CUDA_ARCH__ >= 800
  const unsigned address = shared_address(shared);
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

// Starts such a copy if `present`. Otherwise it writes zeros, and `global` may be any address.
template <typename T>
__device__ inline void copy_async_or_zero(T* shared, const T* global, bool present) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = shared_address(shared);
  const unsigned bytes = present ? sizeof(T) : 0;
  if constexpr (sizeof(T) == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(address),
                 "l"(global), "r"(bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(global),
                 "n"(sizeof(T)), "r"(bytes));
  }
#else
  *shared = present ? *global : T{};
#endif
}

// Waits for this thread's copies. Other threads see them after the next barrier.
__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Makes one group, perhaps empty, of the copies that this thread has started since the last.
__device__ inline void close_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

// Waits for all of this thread's groups but the latest kPending.
template <int kPending>
__device__ inline void wait_for_copy_groups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// `instruction`, under a predicate made from the operand `condition`. Unlike a branch around each
// access, that costs one instruction and lets loads overlap.
#define CUCONV_IF(condition, instruction) \
  "{ .reg .pred p; setp.ne.u32 p, " condition ", 0; @p " instruction "; }"

// Loads an aligned value that the launch has not written, or gives zeros and leaves `global` alone.
template <typename T>
__device__ inline T load_or_zero(const T* global, bool present = true) {
  const unsigned wanted = present;
  unsigned words[4] = {};
  if constexpr (sizeof(T) == 16) {
    asm(CUCONV_IF("%5", "ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4]")
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
        : "l"(global), "r"(wanted));
  } else if constexpr (sizeof(T) == 8) {
    asm(CUCONV_IF("%3", "ld.global.nc.v2.b32 {%0, %1}, [%2]")
        : "+r"(words[0]), "+r"(words[1])
        : "l"(global), "r"(wanted));
  } else if constexpr (sizeof(T) == 4) {
    asm(CUCONV_IF("%2", "ld.global.nc.b32 %0, [%1]") : "+r"(words[0]) : "l"(global), "r"(wanted));
  } else if constexpr (sizeof(T) == 2) {
    asm(CUCONV_IF("%2", "ld.global.nc.u16 %0, [%1]") : "+r"(words[0]) : "l"(global), "r"(wanted));
  } else {
    static_assert(sizeof(T) == 1, "a load moves 1, 2, 4, 8 or 16 bytes");
    asm(CUCONV_IF("%2", "ld.global.nc.u8 %0, [%1]") : "+r"(words[0]) : "l"(global), "r"(wanted));
  }
  T value;
  memcpy(&value, words, sizeof(T));
  return value;
}

// Stores an aligned value to global memory in one instruction. Left to itself, the compiler loses
// track of the alignment of a computed address and stores element by element.
template <typename T>
__device__ inline void store_whole(T* global, const T& value, bool present = true) {
  const unsigned wanted = present;
  unsigned words[4] = {};
  memcpy(words, &value, sizeof(T));
  if constexpr (sizeof(T) == 16) {
    asm volatile(CUCONV_IF("%0", "st.global.v4.b32 [%1], {%2, %3, %4, %5}")::"r"(wanted),
                 "l"(global), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile(CUCONV_IF("%0", "st.global.v2.b32 [%1], {%2, %3}")::"r"(wanted), "l"(global),
                 "r"(words[0]), "r"(words[1]));
  } else if constexpr (sizeof(T) == 4) {
    asm volatile(CUCONV_IF("%0", "st.global.b32 [%1], %2")::"r"(wanted), "l"(global),
                 "r"(words[0]));
  } else if constexpr (sizeof(T) == 2) {
    asm volatile(CUCONV_IF("%0", "st.global.b16 [%1], %2")::"r"(wanted), "l"(global),
                 "r"(words[0]));
  } else {
    static_assert(sizeof(T) == 1, "a store moves 1, 2, 4, 8 or 16 bytes");
    asm volatile(CUCONV_IF("%0", "st.global.b8 [%1], %2")::"r"(wanted), "l"(global), "r"(words[0]));
  }
}

#undef CUCONV_IF

// Stores 16 aligned bytes to shared memory in one instruction.
template <typename T>
__device__ inline void store_shared(unsigned address, const T& value) {
  static_assert(sizeof(T) == 16, "narrower values are stored whole anyway");
  unsigned words[4];
  memcpy(words, &value, sizeof(T));
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3]));
}

// Adds one to a counter, after all that this block wrote before its last barrier.
__device__ inline void count_finished(unsigned* counter) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

// Move 16 aligned bytes of global memory past the L1 cache. Each half is read and written whole.
template <typename T>
__device__ inline T load_volatile(const T* global) {
  unsigned long long halves[2];
  asm volatile("ld.volatile.global.v2.b64 {%0, %1}, [%2];"
               : "=l"(halves[0]), "=l"(halves[1])
               : "l"(global));
  T value;
  memcpy(&value, halves, sizeof(halves));
  return value;
}

template <typename T>
__device__ inline void store_volatile(T* global, const T& value) {
  unsigned long long halves[2];
  memcpy(halves, &value, sizeof(halves));
  asm volatile("st.volatile.global.v2.b64 [%0], {%1, %2};" ::"l"(global), "l"(halves[0]),
               "l"(halves[1])
               : "memory");
}

// Leaves the SM to other warps for a moment, between two polls of global memory.
__device__ inline void back_off() {
  __nanosleep(30);
}

// Waits for the counter of `count_finished`. After its next barrier the block sees what those that
// counted wrote.
__device__ inline void wait_until_at_least(const unsigned* counter, unsigned count) {
  for (;; back_off()) {
    unsigned seen;
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
    if (seen >= count) {
      break;
    }
  }
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

// `value`, which the optimiser can then neither treat as a constant nor take apart.
__device__ inline int opaque(int value) {
  asm("" : "+r"(value));
  return value;
}

// Accesses near an opaque address add only a constant to it. The compiler might otherwise compute
// each address from scratch.
template <typename T>
__device__ inline T* opaque(T* global) {
  asm("" : "+l"(global));
  return global;
}

// A pointer inside the arguments of a function that is not inlined might point to any memory.
template <typename T>
__device__ inline T* in_global_memory(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

// Each of the selector's four low digits names a byte: 0 to 3 of `low`, and 4 to 7 of `high`. With
// 8 added, it gives eight copies of that byte's top bit.
__device__ inline unsigned pick_bytes(unsigned low, unsigned high, unsigned selector) {
  unsigned picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
  return picked;
}

// sum + the two 16-bit halves of a word, each times its own signed byte of `factors`: bytes 0 and
// 1, or with kUpper 2 and 3.
template <bool kSignedHalves, bool kUpper>
__device__ inline int add_halves(unsigned halves, unsigned factors, int sum) {
#define CUCONV_DP2A(form) \
  asm("dp2a." form ".s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(halves), "r"(factors))
  if constexpr (kSignedHalves && kUpper) {
    CUCONV_DP2A("hi.s32");
  } else if constexpr (kSignedHalves) {
    CUCONV_DP2A("lo.s32");
  } else if constexpr (kUpper) {
    CUCONV_DP2A("hi.u32");
  } else {
    CUCONV_DP2A("lo.u32");
  }
#undef CUCONV_DP2A
  return sum;
}

// A finite product never rounds to infinity.
__device__ inline float multiply_towards_zero(float a, float b) {
  return __fmul_rz(a, b);
}

// (a - b) * scale. CuPy compiles with subnormals flushed to zero, but these instructions keep them.
__device__ inline float scaled_difference(float a, float b, float scale) {
  float result;
  asm("{ sub.rn.f32 %0, %1, %2; mul.rn.f32 %0, %0, %3; }"
      : "=&f"(result)
      : "f"(a), "f"(b), "f"(scale));
  return result;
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

// Rounds to the nearest bfloat16, ties to even. GPUs before Ampere have no instruction for that.
__device__ inline unsigned short float_to_bfloat16_bits(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
#endif
}

}  // namespace cuconv
