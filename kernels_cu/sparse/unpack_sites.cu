// coords[row][column] = axis kFirst + column of the site that keys[row] stands for.
//
// Mapping  One thread per row.
// Cost     A division for each axis.
// Needs    Contiguous `coords` of a type that holds the box.
#include "sparse/sites.cuh"

namespace cuconv {

template <typename C, int kAxes, int kBox, int kFirst, int kColumns>
__global__ __launch_bounds__(kItemThreads) void unpack_sites(const Key* __restrict__ keys,
                                                             const Report* __restrict__ report,
                                                             C* __restrict__ coords,
                                                             const index_t rows) {
  const index_t row = item_index();
  if (row >= rows) {
    return;
  }
  index_t site[kAxes];
  report->boxes[kBox].find_site(site, keys[row]);
#pragma unroll
  for (int column = 0; column < kColumns; ++column) {
    coords[row * kColumns + column] = static_cast<C>(site[kFirst + column]);
  }
}

}  // namespace cuconv
