// What a layer does to its finished sums. cuconv/_primitives/epilogue.py fills this.
#pragma once

#include "common/vector.cuh"

namespace cuconv {

// cuconv/_primitives/activation.py spells these.
enum class Activation { kIdentity, kRelu, kLeakyRelu, kSilu, kGelu };

struct Epilogue {
  index_t bias_stride;  // This counts bytes.
  double slope;
  bool has_bias;

  // The bias from a channel on. A thread with several channels finds this address once.
  template <typename B>
  __device__ const B* from_channel(const B* bias, index_t channel) const {
    return add_bytes(bias, channel * bias_stride);
  }

  // It is zero without a bias, and for a channel that does not exist.
  template <typename B>
  __device__ B load_bias(const B* bias, index_t channel, bool exists = true) const {
    return load_or_zero(from_channel(bias, channel), has_bias && exists);
  }

  // The output for a sum that includes its bias. NaN passes through every activation.
  template <typename Y, Activation kActivation, typename T>
  __device__ Y result(T sum) const {
    if constexpr (kActivation == Activation::kRelu) {
      sum = sum < 0 ? 0 : sum;
    } else if constexpr (kActivation == Activation::kLeakyRelu) {
      sum = sum < 0 ? static_cast<T>(slope) * sum : sum;
    } else if constexpr (kActivation == Activation::kSilu && sizeof(Y) == 2) {
      // The special function unit's error is far below the rounding to 16 bits.
      sum = __fdividef(sum, 1 + __expf(-sum));
    } else if constexpr (kActivation == Activation::kSilu) {
      sum = sum / (1 + exp(-sum));
    } else if constexpr (kActivation == Activation::kGelu) {
      // The complement keeps its relative accuracy for negative sums, where 1 + erf cancels.
      sum = T(0.5) * sum * erfc(T(-0.7071067811865476) * sum);
    }
    return convert<Y>(sum);
  }
};

}  // namespace cuconv
