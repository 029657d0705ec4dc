// Writes out a stretch of padded rows: y[i] = padded x[first + i].
//
// Mapping  One thread per element of y.
// Cost     One pass over y.
// Needs    y does not overlap x.
#include "iir/rows.cuh"

namespace cuconv {

template <typename X, typename T>
__global__ __launch_bounds__(kItemThreads) void pad_rows(const X* __restrict__ x, T* __restrict__ y,
                                                         const __grid_constant__ PaddedRows source,
                                                         const __grid_constant__ Rows target,
                                                         const index_t first) {
  const auto [row, i] = element_at(item_index(), target);
  if (row < target.count) {
    y[target.offset(row) + i * target.stride] =
        source.sample<T>(x + source.rows.offset(row), first + i);
  }
}

}  // namespace cuconv
