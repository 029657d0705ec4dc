// Overlap-save in one kernel:  y[i] = sum_j h[j] * x[i + origin + j],  as IFFT(FFT(x) * spectrum).
//
// Mapping  One team of BlockFft per segment, of one to three axes (segment.cuh).
// Cost     Each sample crosses memory once each way; about 100 instructions a complex point.
// Needs    The filters' spectra from forward_pass.cu; unit strides on the first axis for
//          kUnitStride. y overlaps neither input, except that it may be x where each member of the
//          batch is one segment.
//
// A transform would spread one NaN or Inf over its whole segment. Such samples enter as zeros, and
// the outputs whose window covers one are then set to NaN.
#include "signal/clipped_sum.cuh"
#include "signal/segment.cuh"

namespace cuconv {

// From the marks of a thread's samples to those of the results that marked samples reach.
template <typename Fft, int kRank>
__device__ __forceinline__ unsigned spread_marks(unsigned marks, const Fft& fft,
                                                 const Geometry<kRank>& geometry,
                                                 const Cutting<kRank>& cutting) {
  const auto of_member = [&](int member) { return reinterpret_cast<unsigned*>(fft.slot(member)); };
  int stride = 1;
#pragma unroll
  for (int a = kRank - 1; a >= 0; stride <<= cutting.span_bits[a--]) {
    const int taps = static_cast<int>(geometry.axes[a].k);
    // Each round adds the marks from `step` samples earlier, which doubles their reach.
#pragma unroll 1
    for (int reach = 1; reach < taps; reach *= 2) {
      const int step = lesser(reach, taps - reach) * stride;
      const int rows_back = (step - fft.member + Fft::kTeamSize - 1) / Fft::kTeamSize;
      fft.meet();
      *of_member(fft.member) = marks;
      fft.meet();
      marks |= *of_member(fft.member - step + rows_back * Fft::kTeamSize) << rows_back;
    }
  }
  return marks;
}

template <typename X, typename H, typename Y, typename T, int kRank, int kSize, int kTeams,
          bool kInterleaved, bool kUnitStride, int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix * kTeams, kMinBlocks) void overlap_save(
    const X* x, const H* __restrict__ h, Y* y, const Complex<Real<T>>* __restrict__ spectra,
    const Complex<Real<T>>* __restrict__ table, T fill,
    const __grid_constant__ Geometry<kRank> geometry,
    const __grid_constant__ Cutting<kRank> cutting) {
  using Share = Segment<T, kRank, kSize, kTeams, kInterleaved, false>;
  const Share segment(geometry, cutting);
  const auto& fft = segment.fft;
  Complex<Real<T>> points[kRadix];
  segment.load(points, x, kUnitStride ? 1 : geometry.axes[0].x_stride, fill);
  const auto targets = segment.targets(y, kUnitStride ? 1 : geometry.axes[0].y_stride);
  const unsigned marks = segment.screen(points);

  const bool any_marks = fft.forward(points, table, marks != 0);
  const auto* const spectrum = spectra + segment.offset.filter * kSize + fft.member;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    points[i] = points[i] * spectrum[i * fft.kTeamSize];
  }
  fft.inverse(points, table);

  const bool failed = !is_finite(points[0]);
  if (any_marks) {
    const unsigned reached = spread_marks(marks, fft, geometry, cutting);
#pragma unroll
    for (int i = 0; i < segment.kHeld; ++i) {
      if (reached >> i & 1) {
        segment.held(points, i) = not_a_number<T>();
      }
    }
  }
  if (failed && cutting.screens && geometry.boundary == Boundary::kZero) {
    // The samples were finite, so a tap is not, or the transform overflowed.
    const Share again(geometry, cutting);  // Keeping the first would cost registers.
    const Offsets& offset = again.offset;
#pragma unroll 1
    for (unsigned left = targets.wanted; left != 0; left &= left - 1) {
      index_t position[kRank];
#pragma unroll
      for (int a = 0; a < kRank; ++a) {
        position[a] = again.output(a, __ffs(left) - 1);
      }
      store_clipped_sum<T>(x + offset.x, h + offset.h, y + offset.y, geometry, position);
    }
    return;
  }
  segment.store(points, targets);
}

}  // namespace cuconv
