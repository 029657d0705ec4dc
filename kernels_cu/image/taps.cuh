// A short filter along one axis, applied to samples that a thread holds in registers.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// The values are those of cuconv/_image/passes.py.
enum class Symmetry : int { kNone, kEven, kOdd, kBox, kIdentity };

// 1 / size in two positive parts, with which the mean of equal samples is exact.
template <typename T>
__device__ inline T mean_of(T sum, const T (&reciprocal)[2]) {
  return multiply_add(sum, reciprocal[0], sum * reciprocal[1]);
}

// cuconv/_image/passes.py fills this struct. A box's values are the reciprocal of `mean_of`.
template <typename T, int kCount, Symmetry kSymmetry>
struct Taps {
  static constexpr int kLength = kCount;
  static constexpr bool kIsIdentity = kSymmetry == Symmetry::kIdentity;
  T values[kSymmetry == Symmetry::kBox ? 2 : kCount];

  // The i-th of the kOutputs outputs that a window serves. Taps that are shorter than the window
  // allows lie in its middle.
  template <int kOutputs, int kSize>
  __device__ __forceinline__ T output(const T (&window)[kSize], int i) const {
    const T* const samples = window + (kSize - kOutputs + 1 - kCount) / 2 + i;
    if constexpr (kIsIdentity) {
      return samples[0];
    } else if constexpr (kSymmetry == Symmetry::kBox) {
      return mean_of(
          box_sum(samples, (kCount + lesser(kOutputs, kCount) - 1 - i % kCount) % kCount), values);
    } else if constexpr (kSymmetry == Symmetry::kNone) {
      T sum = values[0] * samples[0];
#pragma unroll
      for (int j = 1; j < kCount; ++j) {
        sum = multiply_add(values[j], samples[j], sum);
      }
      return sum;
    } else {
      return paired_sum(samples);
    }
  }

  // Takes the next sample of a stream, and gives the output that it completes. `partial` holds the
  // sums of the outputs that have begun.
  template <int kPartial>
  __device__ __forceinline__ T push(T (&partial)[kPartial], T sample) const {
    static_assert(kPartial == kCount - 1, "each tap but the last has a partial sum");
    const T sum = multiply_add(weight(kCount - 1), sample, partial[kPartial - 1]);
#pragma unroll
    for (int j = kPartial - 1; j > 0; --j) {
      partial[j] = multiply_add(weight(j), sample, partial[j - 1]);
    }
    partial[0] = weight(0) * sample;
    if constexpr (kSymmetry == Symmetry::kBox) {
      return mean_of(sum, values);
    } else {
      return sum;
    }
  }

 private:
  __device__ T weight(int j) const {
    return kSymmetry == Symmetry::kBox ? 1 : values[j];
  }

  // Mirrored samples are joined first, so the derivative of a plateau is exactly zero.
  __device__ __forceinline__ T paired_sum(const T* samples) const {
    const auto pair = [&](int j) {
      const T mirrored = samples[kCount - 1 - j];
      return kSymmetry == Symmetry::kEven ? samples[j] + mirrored : samples[j] - mirrored;
    };
    T sum = values[0] * pair(0);
#pragma unroll
    for (int j = 1; j < kCount / 2; ++j) {
      sum = multiply_add(values[j], pair(j), sum);
    }
    return kCount % 2 ? multiply_add(values[kCount / 2], samples[kCount / 2], sum) : sum;
  }

  // The sums run outwards from a `split` that neighbouring outputs have in common. The compiler
  // shares their partial sums, which leaves about three additions an output.
  __device__ __forceinline__ static T box_sum(const T* samples, int split) {
    T suffix = {};
    T prefix = samples[split];
#pragma unroll
    for (int j = 1; j < kCount; ++j) {
      if (j <= split) {
        suffix = j == 1 ? samples[split - 1] : suffix + samples[split - j];
      } else {
        prefix += samples[j];
      }
    }
    return split ? suffix + prefix : prefix;
  }
};

}  // namespace cuconv
