// Copies a window of the extended signal once for each pair:  y[pair][i] = limb(x[i + origin]).
//
// Mapping  One thread a sample.
// Cost     One read, and eight bytes written for each pair.
// Needs    y does not overlap x.
#include "signal/limbs.cuh"

namespace cuconv {

template <typename X, int kRank>
__global__ __launch_bounds__(kItemThreads) void split_limbs(
    const X* __restrict__ x, double* __restrict__ y, Word fill, const __grid_constant__ Limbs limbs,
    const __grid_constant__ Geometry<kRank> geometry) {
  if (item_index() >= geometry.items) {
    return;
  }
  const Item<kRank> item = geometry.locate(item_index());
  const Word biased = window_sample(x + item.offset.x, geometry, item.tile, fill) + limbs.bias;
  const int half = 1 << (limbs.bits - 1);
  y += item.offset.y + geometry.output_offset(item.tile);
  for (int pair = 0; pair < limbs.count; ++pair, y += limbs.stride) {
    *y = static_cast<int>(biased >> limbs.shifts[pair] & (2 * half - 1)) - half;
  }
}

}  // namespace cuconv
