// Undoes forward_pass.cu along one axis, unscaled, and stores the results that are outputs.
//
// Mapping  One thread group of BlockFft per segment, or per column of a split one (segment.cuh).
//          Neighbouring threads take neighbouring columns.
// Cost     One read and one write.
// Needs    The axis's x_stride is that of the bins' columns. y may be `bins`, if each thread's
//          results take its bins' places. Unless the launch is kPlain, it undoes the operands'
//          gains.
#include "signal/range_flags.cuh"
#include "signal/segment.cuh"

namespace cuconv {

template <typename Y, typename T, int kSize, int kThreadGroups, bool kSplit, int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix * kThreadGroups, kMinBlocks) void inverse_pass(
    const Complex<Real<T>>* bins, Y* y, const RangeFlags* __restrict__ x_flags,
    const RangeFlags* __restrict__ h_flags, const Complex<Real<T>>* __restrict__ table,
    Screening screening, const __grid_constant__ Geometry<1> geometry,
    const __grid_constant__ Cutting<1> cutting) {
  using ThreadSegment = Segment<T, 1, kSize, kThreadGroups, true, kSplit>;
  const ThreadSegment segment(geometry, cutting, blockIdx.x);
  const SignalAxis& axis = geometry.axes[0];
  Complex<Real<T>> points[kRadix];
  bins += segment.offset.x + segment.bin_offset(axis.x_stride);
#pragma unroll
  for (int i = 0; i < kRadix; ++i, bins += segment.bin_step(axis.x_stride)) {
    points[i] = *bins;
  }
  const auto targets = segment.targets(y);
  const bool undoes =
      screening != Screening::kPlain && (x_flags->has_outer_band() || h_flags->has_outer_band());
  segment.template twiddle_columns<true>(points);
  segment.fft.inverse(points, table);
  if (undoes) {
    // Keeping the offset through the transform would cost registers.
    const ThreadSegment again(geometry, cutting, opaque(int(blockIdx.x)));
    segment.undo(points, joint_gain(x_flags, h_flags, again.offset.h));
  }
  targets.store(points);
}

}  // namespace cuconv
