// Multiplies cuFFT's spectra, bin by bin:  y[i] = x[i] * h[i],  with the batch axes broadcast.
//
// Mapping  One thread per bin of y.
// Cost     Two reads and one write a bin.
// Needs    Unit strides along the one axis. y is x, or overlaps neither input.
#include "common/items.cuh"
#include "signal/geometry.cuh"

namespace cuconv {

template <typename T>
__global__ __launch_bounds__(kItemThreads) void multiply_spectra(
    const T* x, const T* __restrict__ h, T* y, const __grid_constant__ Geometry<1> geometry) {
  if (item_index() < geometry.items) {
    const Item<1> item = geometry.locate(item_index());
    const index_t bin = item.tile[0];
    y[item.offset.y + bin] = x[item.offset.x + bin] * h[item.offset.h + bin];
  }
}

}  // namespace cuconv
