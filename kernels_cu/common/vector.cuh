// Moves runs of elements between registers and memory in accesses of up to 16 bytes.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// Elements of T in the widest access.
template <typename T>
constexpr int kVectorLength = 16 / sizeof(T);

template <typename T, int kLength>
struct alignas(kLength * sizeof(T) < 16 ? kLength * sizeof(T) : 16) Vector {
  T items[kLength];
};

// Reads whole vectors from a 16-byte boundary, so up to a vector's end past the last element.
template <typename T, int kCount>
__device__ inline void load_vectors(T (&values)[kCount], const T* source) {
  constexpr int kLength = kVectorLength<T>;
#pragma unroll
  for (int first = 0; first < kCount; first += kLength) {
    const auto vector = *reinterpret_cast<const Vector<T, kLength>*>(source + first);
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      if (first + i < kCount) {
        values[first + i] = vector.items[i];
      }
    }
  }
}

// Writes `values` to shared memory, from a 16-byte boundary on.
template <typename T, int kCount>
__device__ inline void store_vectors(T* target, const T (&values)[kCount]) {
  constexpr int kLength = kVectorLength<T>;
  static_assert(kCount % kLength == 0, "only whole vectors are stored");
#pragma unroll
  for (int first = 0; first < kCount; first += kLength) {
    Vector<T, kLength> vector;
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      vector.items[i] = values[first + i];
    }
    *reinterpret_cast<Vector<T, kLength>*>(target + first) = vector;
  }
}

// Strides in bytes save a shift at every access.
template <typename T>
__device__ inline T* add_bytes(T* address, index_t bytes) {
  return (T*)(reinterpret_cast<const char*>(address) + bytes);
}

// With an unsigned stride this is one instruction, and with any other about four.
template <typename T, typename Stride>
__device__ inline T* add_strides(T* address, unsigned count, Stride stride) {
  return add_bytes(address, static_cast<unsigned long long>(count) * stride);
}

template <int kLength, typename T>
__device__ inline bool is_aligned(const T* address) {
  return reinterpret_cast<unsigned long long>(address) % (kLength * sizeof(T)) == 0;
}

}  // namespace cuconv
