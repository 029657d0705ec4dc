// Overlap-save in one kernel:  y[i] = sum_j h[j] * x[i + origin + j],  as IFFT(FFT(x) * spectrum).
//
// Mapping  One thread group of BlockFft per segment, of one to three axes (segment.cuh).
// Cost     Each sample crosses memory once each way; about 120 instructions a complex point.
// Needs    The filters' spectra from filter_spectrum.cu; unit strides on the first axis for
//          kUnitStride. y overlaps neither input, except that without kGuarded it may be x where
//          each member of the batch is one segment.
//
// With kGuarded the values are the caller's, which may be NaN, infinite, silent or of any size.
// guard.cuh then keeps each result accurate, by more rounds on the segments that need them.
#include "signal/guard.cuh"

namespace cuconv {

template <typename X, typename H, typename Y, typename T, int kRank, int kSize, int kThreadGroups,
          bool kInterleaved, bool kUnitStride, bool kGuarded, bool kPartitioned, bool kWraps,
          int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix * kThreadGroups, kMinBlocks) void overlap_save(
    const X* x, const H* __restrict__ h, Y* y,
    const Spectrum<Real<T>, kSize, kGuarded>* __restrict__ spectra,
    const Complex<Real<T>>* __restrict__ table, T fill,
    const __grid_constant__ Geometry<kRank> geometry,
    const __grid_constant__ Cutting<kRank> cutting) {
  using ThreadSegment =
      Segment<T, kRank, kSize, kThreadGroups, kInterleaved, false, kPartitioned, kWraps>;
  // Between passes the blocks run backwards, and so begin with the bins that L2 still holds.
  const int block = kGuarded ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
  const ThreadSegment segment(geometry, cutting, block);
  const auto& spectrum = spectra[segment.offset.filter];
  Complex<Real<T>> points[kRadix];
  const unsigned present = segment.template load<kUnitStride>(points, x, fill);
  if constexpr (kGuarded) {
    const TapSummary taps = spectrum.summary;
    const Survey survey = segment.survey_thread_group(points);
    const auto targets = segment.template targets<kUnitStride>(y);
    if (is_ordinary(segment, points, present, survey, taps, targets.wanted)) {
      convolve_and_store<ThreadSegment>(points, spectrum.bins, table, targets, Gain{},
                                        has_no_negative_sums<T>(survey, taps));
    } else {
      convolve_in_rounds<ThreadSegment, kUnitStride>(x, h, y, spectra, table, fill, geometry,
                                                     cutting);
    }
  } else {
    segment.fft.convolve(points, spectrum.bins, table);
    // Keeping the segment through the transforms would cost registers.
    const ThreadSegment again(geometry, cutting, opaque(block));
    again.template targets<kUnitStride>(y).store(points);
  }
}

}  // namespace cuconv
