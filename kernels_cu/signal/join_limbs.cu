// Rounds and adds the pairs' sums, wrapping:  y[i] (+)= sum_pair round(x[pair][i]) << shift.
//
// Mapping  One thread an output.
// Cost     Eight bytes read for each pair, and one write.
// Needs    Sums within 1/2 of their integers; a single pair for bool.
#include "signal/limbs.cuh"

namespace cuconv {

template <typename Y, int kRank>
__global__ __launch_bounds__(kItemThreads) void join_limbs(
    const double* __restrict__ x, Y* __restrict__ y, bool adds, const __grid_constant__ Limbs limbs,
    const __grid_constant__ Geometry<kRank> geometry) {
  if (item_index() >= geometry.items) {
    return;
  }
  const Item<kRank> item = geometry.locate(item_index());
  y += item.offset.y + geometry.output_offset(item.tile);
  x += item.offset.x;
#pragma unroll
  for (int a = 0; a < kRank; ++a) {
    x += item.tile[a] * geometry.axes[a].x_stride;
  }
  Word total = adds ? convert<Word>(*y) : 0;
  for (int pair = 0; pair < limbs.count; ++pair, x += limbs.stride) {
    total += static_cast<Word>(llrint(*x)) << limbs.shifts[pair];
  }
  *y = convert<Y>(total);
}

}  // namespace cuconv
