// Copies a window of the extended signal:  y[i] = scale * x[i + origin].
//
// Around cuFFT this one pass pads, extends, flips, converts, conjugates, scales and crops.
//
// Mapping  One thread an output.
// Cost     One read and one write an output.
// Needs    y does not overlap x. With kScreens, a flag for each block, which says whether it put
//          zeros for any NaN or Inf (see spread_non_finite.cu).
#include "common/items.cuh"
#include "signal/geometry.cuh"

namespace cuconv {

template <typename X, typename Y, typename T, int kRank, bool kScreens>
__global__ __launch_bounds__(kItemThreads) void copy_window(
    const X* __restrict__ x, Y* __restrict__ y, bool* __restrict__ flags, T fill, Real<T> scale,
    const __grid_constant__ Geometry<kRank> geometry) {
  bool is_bad = false;
  if (item_index() < geometry.items) {
    const Item<kRank> item = geometry.locate(item_index());
    const T value = window_sample(x + item.offset.x, geometry, item.tile, fill);
    is_bad = kScreens && !is_finite(value);
    y[item.offset.y + geometry.output_offset(item.tile)] =
        geometry.template output<Y>(is_bad ? T{} : scale * value);
  }
  if constexpr (kScreens) {
    const bool flagged = __syncthreads_or(is_bad);
    if (threadIdx.x == 0) {
      flags[blockIdx.x] = flagged;
    }
  }
}

}  // namespace cuconv
