// The spectrum of each segment of a signal or a filter:  bins = FFT(scale * x).
//
// Padding, extension and conversion happen in the load, and a filter is a signal read backwards.
// The bins stay in the order in which the threads hold them.
//
// Mapping  One team of BlockFft per segment, or per column of a split one (segment.cuh).
// Cost     One read and one write.
// Needs    The first axis's y_stride is that of the bins' columns. With `screens`, a flag for each
//          block (flags.cuh). `bins` may be x, if each thread's bins take its samples' places.
#include "signal/flags.cuh"
#include "signal/segment.cuh"

namespace cuconv {

template <typename X, typename T, int kRank, int kSize, int kTeams, bool kInterleaved, bool kSplit,
          int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix * kTeams, kMinBlocks) void forward_pass(
    const X* x, Complex<Real<T>>* bins, bool* __restrict__ flags,
    const Complex<Real<T>>* __restrict__ table, T fill, Real<T> scale,
    const __grid_constant__ Geometry<kRank> geometry,
    const __grid_constant__ Cutting<kRank> cutting) {
  const Segment<T, kRank, kSize, kTeams, kInterleaved, kSplit> segment(geometry, cutting);
  const Axis& axis = geometry.axes[0];
  Complex<Real<T>> points[kRadix];
  segment.load(points, x, axis.x_stride, fill);
  const unsigned marks = segment.screen(points);
  if (scale != 1 || geometry.conjugate_output) {
#pragma unroll
    for (int i = 0; i < segment.kHeld; ++i) {
      segment.held(points, i) = geometry.template output<T>(scale * segment.held(points, i));
    }
  }

  segment.fft.forward(points, table);
  segment.template twiddle_columns<false>(points);
  if (!segment.is_spare) {
    bins += segment.offset.y + segment.bin_offset(axis.y_stride);
#pragma unroll
    for (int i = 0; i < kRadix; ++i, bins += segment.bin_step(axis.y_stride)) {
      *bins = points[i];
    }
  }
  if (cutting.screens) {
    set_block_flag(flags, marks != 0);
  }
}

}  // namespace cuconv
