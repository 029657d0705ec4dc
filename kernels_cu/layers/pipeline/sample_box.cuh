// Reads a box of an operand in any layout, and gives its channels the form that products take.
#pragma once

#include "common/boundary.cuh"
#include "common/divisor.cuh"
#include "common/split_float.cuh"
#include "common/vector.cuh"

namespace cuconv::pipeline {

constexpr int kAxes = 4;  // The batch is one. Spare ones have a single sample.

// Sixteen bytes of neighbouring channels.
template <typename E>
using Vector16 = Vector<E, kVectorLength<E>>;

// cuconv/_layers/algorithms/pipeline_structs.py fills these structs. Offsets and strides count
// elements.
struct BoxAxis {
  index_t stride;
  int n;
  int step;  // Neighbouring samples of the box lie this far apart.
  Divisor samples;
};

struct SampleBox {
  BoxAxis axes[kAxes];
  index_t offset;
  index_t group_stride;
  index_t channel_stride;
  unsigned positions;
  int channels;  // The channels are those of one group.
};

// The channels of one position of a box.
template <typename E, Boundary kBoundary>
class Sample {
 public:
  __device__ Sample(const E* operand, const SampleBox& box, const int (&corner)[kAxes],
                    unsigned position, int group)
      : box_(box) {
    index_t offset = box.offset + group * box.group_stride;
    bool exists = position < box.positions;
#pragma unroll
    for (int a = kAxes - 1; a >= 0; --a) {
      int index = corner[a] + box.axes[a].samples.peel(position) * box.axes[a].step;
      exists &= find_source<kBoundary>(index, box.axes[a].n);
      offset += index * box.axes[a].stride;
    }
    first_ = operand + offset;
    channels_ = exists ? box.channels : 0;
  }

  // Padding and the channels past the last are zeros. `Stride` must hold the bytes between
  // channels.
  template <int kVectors, typename Stride = index_t>
  __device__ __forceinline__ void read(Vector16<E>* vectors, int channel) const {
    constexpr int kLength = kVectorLength<E>;
    const Stride stride = box_.channel_stride * sizeof(E);
    const E* const first = opaque(add_strides(first_, channel, stride));
#pragma unroll
    for (int i = 0; i < kVectors * kLength; ++i) {
      vectors[i / kLength].items[i % kLength] =
          load_or_zero(add_strides(first, i, stride), i < channels_ - channel);
    }
  }

 private:
  const SampleBox& box_;
  const E* first_;
  int channels_;
};

// Calls store(part, vector) for each part of a vector. Floats become TF32: a high part, and with
// two parts a low one for the rest.
template <int kParts, typename E, typename Store>
__device__ __forceinline__ void for_each_part(Vector16<E> high, Store store) {
  if constexpr (kParts == 2) {
    Vector16<E> low;
#pragma unroll
    for (int i = 0; i < kVectorLength<E>; ++i) {
      split_float(high.items[i], high.items[i], low.items[i]);
    }
    store(1, low);
  } else if constexpr (kSame<E, float>) {
#pragma unroll
    for (float& item : high.items) {
      item = to_tf32(item);
    }
  }
  store(0, high);
}

}  // namespace cuconv::pipeline
