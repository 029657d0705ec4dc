// An array as rows along the filtered axis: [outer][n][inner], with strides in elements.
//
// cuconv/_primitives/rows.py fills this struct.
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

}  // namespace cuconv
