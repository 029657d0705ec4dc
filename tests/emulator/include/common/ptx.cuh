// Host twins of the wrappers in kernels_cu/common/ptx.cuh.
#pragma once

#define memcpy __builtin_memcpy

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

inline unsigned shared_address(const void* shared) {
  return static_cast<const unsigned char*>(shared) - emulator::shared_base;
}

template <typename T>
inline T* shared_at(unsigned address) {
  return reinterpret_cast<T*>(emulator::shared_base + address);
}

// The data arrive as late as they may, so a missing wait reads poison.
template <typename T>
inline void copy_async(T* shared, const T* global) {
  emulator::queue_copy(shared, global, sizeof(T));
}

template <typename T>
inline void copy_async_or_zero(T* shared, const T* global, bool present) {
  emulator::queue_copy(shared, present ? global : nullptr, sizeof(T));
}

inline void close_copy_group() {
  emulator::close_copy_group();
}

template <int kPending>
inline void wait_for_copy_groups() {
  emulator::finish_copy_groups(kPending);
}

inline void wait_for_copies() {
  close_copy_group();
  wait_for_copy_groups<0>();
}

template <typename T>
inline T load_or_zero(const T* global, bool present = true) {
  return present ? *global : T{};
}

template <typename T>
inline void store_whole(T* global, const T& value, bool present = true) {
  if (present) {
    *global = value;
  }
}

template <typename T>
inline void store_shared(unsigned address, const T& value) {
  *shared_at<T>(address) = value;
}

inline void count_finished(unsigned* counter) {
  ++*counter;
}

template <typename T>
inline T load_volatile(const T* global) {
  return *global;
}

template <typename T>
inline void store_volatile(T* global, const T& value) {
  *global = value;
}

inline void back_off() {
  emulator::let_others_run();
}

// Blocks run one after another, so a wait would never end.
inline void wait_until_at_least(const unsigned* counter, unsigned count) {
  if (*counter < count) {
    emulator::fail("a block waits for one that has not started");
  }
}

template <typename T>
inline T opaque(T value) {
  return value;
}

template <typename T>
inline T* in_global_memory(T* address) {
  return address;
}

inline unsigned pick_bytes(unsigned low, unsigned high, unsigned selector) {
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const signed char byte = (selector & 4 ? high : low) >> 8 * (selector & 3);
    picked |= ((selector & 8 ? byte >> 7 : byte) & 0xffu) << 8 * i;
  }
  return picked;
}

template <bool kSignedHalves, bool kUpper>
inline int add_halves(unsigned halves, unsigned factors, int sum) {
  for (int i = 0; i < 2; ++i) {
    const int half = halves >> 16 * i & 0xffff;
    const signed char factor = factors >> 8 * (2 * kUpper + i);
    sum += (kSignedHalves ? static_cast<short>(half) : half) * factor;
  }
  return sum;
}

inline float multiply_towards_zero(float a, float b) {
  const double exact = double{a} * b;
  const float nearest = exact;
  return __uint_as_float(__float_as_uint(nearest) - (fabs<double>(nearest) > fabs(exact)));
}

inline float scaled_difference(float a, float b, float scale) {
  return (a - b) * scale;
}

inline float half_bits_to_float(unsigned short bits) {
  return __builtin_bit_cast(HostHalf, bits);
}

inline unsigned short float_to_half_bits(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<HostHalf>(value));
}

inline unsigned short float_to_bfloat16_bits(float value) {
  const unsigned bits = __float_as_uint(value);
  return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
}

}  // namespace cuconv
