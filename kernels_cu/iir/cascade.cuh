// A cascade of recursive sections in transposed direct form II, whose state is laid out as SciPy's.
#pragma once

#include "common/types.cuh"

namespace cuconv {

template <typename T, int kSections, int kOrder>
struct State {
  static constexpr int kSize = kSections * kOrder;
  using Value = T;
  T values[kSize];

  __device__ bool is_finite() const {
    bool all = true;
#pragma unroll
    for (const T value : values) {
      all &= cuconv::is_finite(value);
    }
    return all;
  }

  __device__ Real<T> norm1() const {
    Real<T> sum = 0;
#pragma unroll
    for (const T value : values) {
      sum += magnitude(value);
    }
    return sum;
  }

  __device__ void spoil() {
#pragma unroll
    for (T& value : values) {
      value = not_a_number<T>();
    }
  }
};

template <typename S, typename C, typename T>
__device__ __forceinline__ void add_multiple(S& state, const C (&vector)[S::kSize], T factor) {
#pragma unroll
  for (int i = 0; i < S::kSize; ++i) {
    state.values[i] = multiply_add(vector[i], factor, state.values[i]);
  }
}

// Each section's a[0] is 1. cuconv/_iir/algorithms/scan.py fills this struct.
template <typename C, int kSections, int kOrder>
struct Cascade {
  C b[kSections][kOrder + 1];
  C minus_a[kSections][kOrder];  // This begins with -a[1].
  // An input that has always been 1 leaves this state, also in the scan's basis, and this output.
  C steady[kSections * kOrder];
  C steady_coordinates[kSections * kOrder];
  C gain;

  // Takes one sample through all sections, and returns the output.
  template <typename T>
  __device__ __forceinline__ T step(State<T, kSections, kOrder>& state, T sample) const {
#pragma unroll
    for (int s = 0; s < kSections; ++s) {
      T* const z = state.values + s * kOrder;
      const T out = multiply_add(b[s][0], sample, z[0]);
#pragma unroll
      for (int k = 0; k < kOrder; ++k) {
        const T fed =
            k + 1 < kOrder ? multiply_add(b[s][k + 1], sample, z[k + 1]) : b[s][k + 1] * sample;
        z[k] = multiply_add(minus_a[s][k], out, fed);
      }
      sample = out;
    }
    return sample;
  }
};

// `scale` times `entries`. The scale lets the powers of an unstable filter pass the range of C.
// cuconv/_iir/algorithms/powers.py makes these.
template <typename C, int kSections, int kOrder>
struct alignas(16) StateMatrix {
  static constexpr int kSize = kSections * kOrder;
  C entries[kSize][kSize];
  Real<C> scale;

  // sum += this * state. No section's state depends on a later section's.
  template <typename T>
  __device__ __forceinline__ void add_product(State<T, kSections, kOrder>& sum,
                                              const State<T, kSections, kOrder>& state) const {
    // Unrolled, the rows of a section of order 32 would take over 20 seconds to compile.
#pragma unroll(kOrder > 12 ? 1 : kSize)
    for (int i = 0; i < kSize; ++i) {
      T product = entries[i][0] * state.values[0];
#pragma unroll
      for (int j = 1; j < (kSections == 1 ? kSize : round_up(i + 1, kOrder)); ++j) {
        product = multiply_add(entries[i][j], state.values[j], product);
      }
      sum.values[i] = multiply_add(scale, product, sum.values[i]);
    }
  }

  // The other two take the matrix as a basis: unit upper triangular, with a block for each section.
  template <typename T>
  __device__ __forceinline__ void to_coordinates(State<T, kSections, kOrder>& state) const {
#pragma unroll
    for (int i = kSize - 1; i >= 0; --i) {
#pragma unroll
      for (int j = round_up(i + 1, kOrder) - 1; j > i; --j) {
        state.values[i] = state.values[i] - entries[i][j] * state.values[j];
      }
    }
  }

  template <typename T>
  __device__ __forceinline__ void from_coordinates(State<T, kSections, kOrder>& state) const {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
#pragma unroll
      for (int j = i + 1; j < round_up(i + 1, kOrder); ++j) {
        state.values[i] = multiply_add(entries[i][j], state.values[j], state.values[i]);
      }
    }
  }
};

}  // namespace cuconv
