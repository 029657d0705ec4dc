// Multiplies each row by one matrix: y[i] = sum_j matrix[i][j] * x[j], or with `adds`, y[i] +=
// that. It serves the corrections at the ends of a row, and sums in double precision.
//
// Mapping  kGroup lanes per element of y, which share the columns.
// Cost     Two cached loads a product.
// Needs    y does not overlap x. The matrix is dense. kGroup is 1 or a warp.
#include "common/rows.cuh"
#include "common/warp.cuh"

namespace cuconv {

template <typename M, typename X, typename Y, int kGroup>
__global__ __launch_bounds__(kItemThreads) void apply_matrix(
    const M* __restrict__ matrix, const X* __restrict__ x, Y* __restrict__ y,
    const __grid_constant__ Rows source, const __grid_constant__ Rows target, const bool adds) {
  using Sum = Wide<Y>;
  const auto [row, i] = element_at(item_index() / kGroup, target);
  if (row >= target.count) {
    return;
  }
  matrix += i * source.n;
  x += source.offset(row);
  y += target.offset(row) + i * target.stride;

  Sum sum = {};
#pragma unroll 8
  for (index_t j = lane() % kGroup; j < source.n; j += kGroup) {
    sum = multiply_add(matrix[j], convert<Sum>(x[j * source.stride]), sum);
  }
  sum = sum_of_warp<1, kGroup>(sum);
  if (lane() % kGroup == 0) {
    *y = convert<Y>(adds ? sum + convert<Sum>(*y) : sum);
  }
}

}  // namespace cuconv
