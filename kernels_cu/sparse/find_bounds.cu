// The least and the greatest coordinate along each axis.
//
// Mapping  One thread per kRowsEach rows; a warp combines its bounds before it offers them.
// Cost     One read of the coordinates.
// Needs    `bounds` is [2][kAxes] zeros. They become 2^63 - 1 - least, then 2^63 + greatest.
#include "common/warp.cuh"
#include "sparse/sites.cuh"

namespace cuconv {

template <typename C, typename B, int kAxes, int kRowsEach>
__global__ __launch_bounds__(kItemThreads) void find_bounds(const C* __restrict__ coords,
                                                            const B* __restrict__ batch,
                                                            unsigned long long* bounds,
                                                            const Cloud cloud) {
  using Bound = unsigned long long;
  Bound own[2 * kAxes] = {};
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const index_t row = (index_t{blockIdx.x} * kRowsEach + i) * kItemThreads + threadIdx.x;
    index_t site[kAxes];
    cloud.read(site, coords, batch, lesser(row, cloud.rows - 1));
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      const Bound raised = site[axis] + (Bound{1} << 63);
      own[axis] = greater(own[axis], ~raised);
      own[kAxes + axis] = greater(own[kAxes + axis], raised);
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * kAxes; ++i) {
    const Bound bound = across_warp(own[i], [](Bound a, Bound b) { return greater(a, b); });
    if (lane() == 0) {
      atomicMax(bounds + i, bound);
    }
  }
}

}  // namespace cuconv
