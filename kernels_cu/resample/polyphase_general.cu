// Resampling by any factors along any axis; see rows.cuh.
//
// Mapping  One thread per output, in the order of y.
// Cost     Two cached loads a product. They are coalesced if rows lie side by side.
// Needs    y overlaps no input.
#include "common/items.cuh"
#include "resample/rows.cuh"

namespace cuconv {

template <typename X, typename H, typename T>
__global__ __launch_bounds__(kItemThreads) void polyphase_general(
    const X* __restrict__ x, const H* __restrict__ h, T* __restrict__ y, const T fill,
    const __grid_constant__ Rows rows, const __grid_constant__ Filter filter) {
  const index_t line = item_index() / rows.inner;
  if (line >= rows.outer * rows.m) {
    return;
  }
  const index_t outer = line / rows.m, column = item_index() % rows.inner;
  x += outer * rows.outer_stride + column * rows.inner_stride;
  h += outer * filter.outer_stride + column * filter.inner_stride;
  y[item_index()] = plain_output(x, h, fill, rows, filter, line % rows.m);
}

}  // namespace cuconv
