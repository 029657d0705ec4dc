// Lets float32 run as float16 products, which have TF32's significand and twice its rate.
//
// float16 lacks the range, so each operand is scaled by a power of two. find_range.cu looks at the
// operand, or at a sample of it, to choose the scale. repack.cu then checks every element as it
// splits it, and if the operand does not fit, later kernels fall back on 3xTF32. The host never
// learns which way was taken, and so need not wait.
#pragma once

#include "common/vector.cuh"
#include "common/warp.cuh"

namespace cuconv::pipeline {

// The greatest of some magnitudes, and the least that is not zero. They are kept as bits, which
// order as the floats do, with NaN last, and which tell a subnormal from zero.
struct Range {
  unsigned greatest = 0;
  unsigned minus_least = 0;  // Negated, a zero never wins a maximum.

  __device__ static unsigned magnitude_of(float value) {
    return __float_as_uint(value) & 0x7fffffff;
  }

  __device__ void join(Range other) {
    greatest = greater(greatest, other.greatest);
    minus_least = greater(minus_least, other.minus_least);
  }

  __device__ void include(float value) {
    join({magnitude_of(value), 0 - magnitude_of(value)});
  }

  __device__ Range of_warp() const {
    return {max_of_warp(greatest), max_of_warp(minus_least)};
  }

  __device__ bool lies_within(float least, float limit) const {
    return minus_least <= 0 - magnitude_of(least) && greatest < magnitude_of(limit);
  }
};

constexpr int kRangeBlocks = 128;

// The last two fields of a layer's second operand stand for both operands.
// cuconv/_layers/algorithms/repacking.py knows this layout.
struct alignas(16) Scale {
  Range ranges[kRangeBlocks];
  float inverse;  // This factor undoes the scale.
  bool fits;

  // Every lane of a warp calls this.
  __device__ Range range() const {
    using Some = Vector<Range, kRangeBlocks / kWarp>;
    Range whole;
    for (const Range each : reinterpret_cast<const Some*>(ranges)[lane()].items) {
      whole.join(each);
    }
    return whole.of_warp();
  }
};

}  // namespace cuconv::pipeline
