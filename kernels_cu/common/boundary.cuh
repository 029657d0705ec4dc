// How an axis continues past its ends.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// The values are those of cuconv/_base/boundary.py.
enum class Boundary : int {
  kZero,
  kConstant,
  kWrap,
  kSymmetric,
  kReflect,
  kEdge,
  // Only resample/rows.cuh has the others, which are no copies of single samples.
  kAntisymmetric,
  kAntireflect,
  kSmooth,
  kLine,
};

// Which of n samples stands at `index` of the extended axis, or -1 for the fill value.
__device__ inline index_t extended_source(index_t index, index_t n, Boundary boundary) {
  if (index >= 0 && index < n) {
    return index;
  }
  if (boundary <= Boundary::kConstant) {
    return -1;
  }
  if (boundary == Boundary::kEdge || n == 1) {
    return index < 0 ? 0 : n - 1;
  }
  const bool symmetric = boundary == Boundary::kSymmetric;
  const index_t period = boundary == Boundary::kWrap ? n : symmetric ? 2 * n : 2 * n - 2;
  // A 64-bit remainder is slow, and most indices lie within a period of the axis.
  index_t phase = index < period ? index : index - period;
  if (phase < -period || phase >= period) {
    phase %= period;
  }
  phase += phase < 0 ? period : 0;
  return phase < n ? phase : period - phase - symmetric;
}

// Replaces `index` by its source, and returns whether it has one.
template <Boundary kBoundary, typename I>
__device__ inline bool find_source(I& index, I n) {
  if constexpr (kBoundary == Boundary::kZero) {
    using Unsigned = Select<sizeof(I) == 4, unsigned, unsigned long long>;
    return static_cast<Unsigned>(index) < static_cast<Unsigned>(n);
  } else {
    index = static_cast<I>(extended_source(index, n, kBoundary));
    return true;
  }
}

}  // namespace cuconv
