// Copies a window of the extended signal:  y[i] = scale * x[i + origin].
//
// Around cuFFT this one pass pads, extends, flips, converts, conjugates, scales and crops.
//
// Mapping  A thread takes kPerThread outputs, so that flags are few.
// Cost     One read and one write an output.
// Needs    y does not overlap x. With kScreens, a flag for each block (flags.cuh).
#include "signal/flags.cuh"
#include "signal/geometry.cuh"

namespace cuconv {

template <typename X, typename Y, typename T, int kRank, bool kScreens, int kThreads,
          int kPerThread>
__global__ __launch_bounds__(kThreads) void copy_window(
    const X* __restrict__ x, Y* __restrict__ y, bool* __restrict__ flags, T fill, Real<T> scale,
    const __grid_constant__ Geometry<kRank> geometry) {
  T values[kPerThread];
  index_t offsets[kPerThread];
  const unsigned first = blockIdx.x * kThreads * kPerThread + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {  // All the loads are in flight before the first store.
    const Item<kRank> item = geometry.locate(lesser(first + i * kThreads, geometry.items - 1));
    values[i] = window_sample(x + item.offset.x, geometry, item.tile, fill);
    offsets[i] = item.offset.y + geometry.output_offset(item.tile);
  }
  bool any_bad = false;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const bool is_bad = kScreens && !is_finite(values[i]);
    any_bad |= is_bad;
    if (first + i * kThreads < geometry.items) {
      y[offsets[i]] = geometry.template output<Y>(is_bad ? T{} : scale * values[i]);
    }
  }
  if constexpr (kScreens) {
    set_block_flag(flags, any_bad);
  }
}

}  // namespace cuconv
