// Rows with the padding of `filtfilt`. cuconv/_iir/algorithms/rows.py fills this struct.
#pragma once

#include "common/rows.cuh"

namespace cuconv {

enum class Padding : int { kOdd, kEven, kConstant };

// Rows that go on for `edge` samples past each end, as those of `filtfilt` do. `edge` is below n.
struct PaddedRows {
  Rows rows;
  index_t edge;
  Padding padding;

  // `index` counts from the start of the padding.
  template <typename T, typename X>
  __device__ T sample(const X* row, index_t index) const {
    index -= edge;
    const index_t nearest = greater<index_t>(0, lesser(index, rows.n - 1));
    const T end = convert<T>(row[nearest * rows.stride]);
    if (index == nearest || padding == Padding::kConstant) {
      return end;
    }
    const T mirrored = convert<T>(row[(2 * nearest - index) * rows.stride]);
    return padding == Padding::kEven ? mirrored : end + end - mirrored;
  }
};

}  // namespace cuconv
