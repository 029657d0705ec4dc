// What a layer does to its finished sums:  y = activation(sum + bias + residual).
//
// cuconv/_primitives/epilogue.py fills `Epilogue` and spells `OutputOp`.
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
};

// The part of the epilogue that follows the bias. It is compiled in, so that a plain layer pays
// nothing for it. The residual has the strides and the alignment of y, and so needs no addresses
// of its own.
template <Activation kActivation = Activation::kIdentity, bool kResidual = false>
class OutputOp {
 public:
  static constexpr bool kHasResidual = kResidual;

  __device__ explicit OutputOp(const Epilogue& epilogue, const void* residual = nullptr,
                               const void* y = nullptr)
      : epilogue_(epilogue),
        distance_(reinterpret_cast<index_t>(residual) - reinterpret_cast<index_t>(y)) {}

  template <typename V>
  __device__ const V* residual_at(const V* target) const {
    return add_bytes(target, distance_);
  }

  // The residual of an element or a vector of y.
  template <typename V>
  __device__ V residual_of(const V* target, bool exists) const {
    if constexpr (kResidual) {
      return load_or_zero(residual_at(target), exists);
    } else {
      return {};
    }
  }

  // An output before it is rounded to Y. NaN passes through every activation.
  template <typename T, typename Y>
  __device__ T operator()(T sum, Y residual) const {
    if constexpr (kResidual) {
      sum = sum + convert<T>(residual);
    }
    if constexpr (kActivation == Activation::kRelu) {
      return sum < 0 ? 0 : sum;
    } else if constexpr (kActivation == Activation::kLeakyRelu) {
      return sum < 0 ? static_cast<T>(epilogue_.slope) * sum : sum;
    } else if constexpr (kActivation == Activation::kSilu && sizeof(Y) == 2) {
      // The special function unit's error is far below the rounding to 16 bits.
      return __fdividef(sum, 1 + __expf(-sum));
    } else if constexpr (kActivation == Activation::kSilu) {
      return sum / (1 + exp(-sum));
    } else if constexpr (kActivation == Activation::kGelu) {
      // The complement keeps its relative accuracy for negative sums, where 1 + erf cancels.
      return T(0.5) * sum * erfc(T(-0.7071067811865476) * sum);
    } else {
      return sum;
    }
  }

  // Stores neighbouring outputs as one vector.
  template <typename Y, typename T, int kLength>
  __device__ __forceinline__ void store(Y* first, const T (&sums)[kLength], bool exists) const {
    auto* const target = reinterpret_cast<Vector<Y, kLength>*>(first);
    Vector<Y, kLength> outputs = residual_of(target, exists);
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      outputs.items[i] = convert<Y>((*this)(sums[i], outputs.items[i]));
    }
    store_whole(target, outputs, exists);
  }

 private:
  const Epilogue& epilogue_;
  const index_t distance_;
};

}  // namespace cuconv
