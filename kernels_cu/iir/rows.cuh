// An array as rows along the filtered axis: [outer][n][inner], with strides in elements.
//
// cuconv/_iir/algorithms/rows.py fills these structs.
#pragma once

#include "common/items.cuh"

namespace cuconv {

struct Rows {
  index_t count;  // This is outer * inner.
  index_t inner;
  index_t n;
  index_t outer_stride;
  index_t stride;
  index_t inner_stride;

  __device__ index_t offset(index_t row) const {
    return row / inner * outer_stride + row % inner * inner_stride;
  }
};

struct Element {
  index_t row;
  index_t index;
};

// The element that is `item`-th in C order. Past the last one, its row is `rows.count` or more.
__device__ inline Element element_at(index_t item, const Rows& rows) {
  const index_t line = item / rows.inner;
  return {line / rows.n * rows.inner + item % rows.inner, line % rows.n};
}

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
