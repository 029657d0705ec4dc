// Reads x or the weights for a kernel that re-encodes them.
//
// Both are groups of channels at *positions*. Those of x are its batch and its padded spatial axes,
// so that the copy holds the padding's codes too. Those of the weights are taps and output
// channels.
#pragma once

#include "common/divisor.cuh"
#include "lut/numbers.cuh"

namespace cuconv {

struct OperandAxis {
  index_t n;
  index_t origin;
  index_t stride;
  Divisor positions;
  int is_out_channel;
};

template <int kRank>
struct Operand {
  OperandAxis axes[kRank];
  index_t group_stride;
  index_t channel_stride;
  index_t items;
  int channels;      // The channels are those of one group.
  int out_channels;  // This is zero for x.
  Encoding encoding;
  Divisor positions;
  Divisor vectors;  // One group's channels fill this many vectors.
  Divisor groups;

  // The values of a vector's channels. Padding is zero, and so are channels past the last. Returns
  // whether any was NaN.
  template <typename E, int kCount>
  __device__ bool read(int (&values)[kCount], const E* operand, const Scales& scales,
                       const double* by_channel, unsigned position, unsigned group,
                       unsigned vector) const {
    operand = add_bytes(operand, group * group_stride + vector * kCount * channel_stride);
    int out_channel = group * out_channels;
    bool inside = true;
#pragma unroll
    for (int a = kRank - 1; a >= 0; --a) {
      const index_t at = axes[a].origin + axes[a].positions.peel(position);
      inside &= at >= 0 && at < axes[a].n;
      operand = add_bytes(operand, at * axes[a].stride);
      out_channel += axes[a].is_out_channel ? at : 0;
    }
    double inv_scale = scales.x;
    if (!kIsInteger<E> && out_channels > 0) {
      inv_scale = scales.of_weight(by_channel, out_channel);
    }
    const int channels_left = inside ? channels - vector * kCount : 0;
    bool has_nan = false;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const E element = load_or_zero(add_bytes(operand, i * channel_stride), i < channels_left);
      values[i] = encoding.value_of(element, inv_scale);
      has_nan |= is_nan_operand(element);
    }
    return has_nan;
  }
};

}  // namespace cuconv
