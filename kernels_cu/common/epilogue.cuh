// What every layer kernel adds to its finished sums. cuconv/_primitives/epilogue.py fills this.
#pragma once

#include "common/vector.cuh"

namespace cuconv {

struct Epilogue {
  index_t bias_stride;  // This counts bytes.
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

}  // namespace cuconv
