// y += x, for rows of one shape.
//
// Mapping  One thread per element.
// Cost     One pass over each.
// Needs    y does not overlap x.
#include "common/rows.cuh"

namespace cuconv {

template <typename T>
__global__ __launch_bounds__(kItemThreads) void add_rows(const T* __restrict__ x, T* __restrict__ y,
                                                         const __grid_constant__ Rows source,
                                                         const __grid_constant__ Rows target) {
  const auto [row, i] = element_at(item_index(), target);
  if (row < target.count) {
    T& sum = y[target.offset(row) + i * target.stride];
    sum = sum + x[source.offset(row) + i * source.stride];
  }
}

}  // namespace cuconv
