// Copies a window of the extended signal:  y[i] = scale * x[i + origin].
//
// Around cuFFT this one pass pads, extends, flips, converts, conjugates, scales and crops.
//
// Mapping  One thread an output.
// Cost     One read and one write an output.
// Needs    y does not overlap x.
#include "signal/geometry.cuh"

namespace cuconv {

template <typename X, typename Y, typename T, int kRank, int kThreads>
__global__ __launch_bounds__(kThreads) void copy_window(
    const X* __restrict__ x, Y* __restrict__ y, T fill, Real<T> scale,
    const __grid_constant__ Geometry<kRank> geometry) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= geometry.items) {
    return;
  }
  const Item<kRank> item = geometry.locate(index);
  index_t offset = item.offset.x;
  bool in_padding = false;
#pragma unroll
  for (int a = 0; a < kRank; ++a) {
    const Axis& axis = geometry.axes[a];
    const index_t source = axis.source(item.tile[a] + axis.origin, geometry.boundary);
    offset += source * axis.x_stride;
    in_padding |= source < 0;
  }
  const T value = in_padding ? fill : convert<T>(x[offset]);
  y[item.offset.y + geometry.output_offset(item.tile)] = geometry.template output<Y>(scale * value);
}

}  // namespace cuconv
