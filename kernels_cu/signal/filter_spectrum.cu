// The spectrum of each filter of overlap_save.cu:  bins = FFT(scale * h).
//
// The filter is read as a signal, backwards. The bins stay in the order in which threads hold them.
// With kGuarded the taps get a gain (range.cuh), non-finite ones count as zeros, and a summary says
// so.
//
// Mapping  One thread group of BlockFft per filter (segment.cuh).
// Cost     One read and one write.
// Needs    The batch's y strides count filters.
#include "signal/segment.cuh"
#include "signal/spectrum.cuh"

namespace cuconv {

template <typename H, typename T, int kRank, int kSize, int kThreadGroups, bool kGuarded,
          int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix * kThreadGroups, kMinBlocks) void filter_spectrum(
    const H* __restrict__ h, Spectrum<Real<T>, kSize, kGuarded>* __restrict__ spectra,
    const Complex<Real<T>>* __restrict__ table, Real<T> scale,
    const __grid_constant__ Geometry<kRank> geometry,
    const __grid_constant__ Cutting<kRank> cutting) {
  using R = Real<T>;
  const Segment<T, kRank, kSize, kThreadGroups, false, false> segment(geometry, cutting,
                                                                      blockIdx.x);
  const auto& fft = segment.fft;
  auto& spectrum = spectra[segment.offset.y];
  Complex<R> points[kRadix];
  segment.load(points, h, T{});

  if constexpr (kGuarded) {
    Survey survey = segment.survey_thread_group(points);
    const bool has_non_finite = survey.level() >= kInfinite<R>;
    if (fft.any(has_non_finite)) {
      segment.drop_from(points, kInfinite<R>);
      survey = segment.survey_thread_group(points);
      fft.meet();
    }
    const Gain gain = Gain::for_band(band_of(survey.level()));
    segment.apply(points, gain);
    if (fft.member == 0 && !segment.is_spare) {
      spectrum.summary.gain = gain;
      spectrum.summary.has_negative = survey.has_negative();
      spectrum.summary.has_non_finite = has_non_finite;
    }
  }
#pragma unroll
  for (int i = 0; i < segment.kHeld; ++i) {
    segment.held(points, i) = geometry.template output<T>(scale * segment.held(points, i));
  }

  fft.forward(points, table);
  if (!segment.is_spare) {
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      spectrum.bins[i * fft.kGroupThreads + fft.member] = points[i];
    }
  }
}

}  // namespace cuconv
