// Host twins of the wrappers in kernels_cu/common/ptx.cuh.
#pragma once

namespace cuconv {

#ifdef __aarch64__
using HostHalf = __fp16;
#else
using HostHalf = _Float16;
#endif

template <typename T>
inline T* shared_memory() {
  return reinterpret_cast<T*>(emulator::shared_base);
}

// The data arrive as late as they may, so a missing wait reads poison.
template <typename T>
inline void copy_async(T* shared, const T* global) {
  emulator::queue_copy(shared, global, sizeof(T));
}

inline void wait_for_copies() {
  emulator::finish_copies();
}

template <typename T>
inline void store_whole(T* global, const T& value) {
  *global = value;
}

inline int opaque(int value) {
  return value;
}

inline float half_bits_to_float(unsigned short bits) {
  return __builtin_bit_cast(HostHalf, bits);
}

inline unsigned short float_to_half_bits(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<HostHalf>(value));
}

}  // namespace cuconv
