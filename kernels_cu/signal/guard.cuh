// Makes each result of overlap_save.cu as accurate as its own window allows.
//
// A transform's rounding error is a few eps of the segment's largest sample, in every result. That
// is harmless to a result whose window holds a *loud* sample, one within 2^7 of the largest. In an
// ordinary segment every window does.
//
// Any other segment is convolved in rounds. Each stores only such results, and the next transforms
// the segment again with zeros for the loud samples, which no remaining window holds. So an outlier
// costs one more round. Results that need no transform are stored at once: zeros for silent
// windows, and whatever NaN and infinities give. Subnormal samples count as silence.
//
// All threads of a block take the same way through this file.
#pragma once

#include "signal/non_finite.cuh"
#include "signal/spectrum.cuh"

namespace cuconv {

// The promised error is 2^12 eps of a window's largest sample. This leaves 32 eps to the transform.
constexpr int kLoudOctaves = 7;

template <typename R>
__device__ inline Level least_loud(Survey survey) {
  return greater<int>(survey.level() - kLoudOctaves * kOctave<R>, kOctave<R>);
}

// Whether one transform of the points as they are serves all the block's `wanted` results.
template <typename ThreadSegment>
__device__ __forceinline__ bool is_ordinary(const ThreadSegment& segment,
                                            const typename ThreadSegment::Points& points,
                                            unsigned present, Survey survey, TapSummary taps,
                                            unsigned wanted) {
  const Windows<ThreadSegment> windows(segment);
  const bool is_in_range =
      band_of(survey.level()) == kMiddleBand && taps.gain.steps == 0 && !taps.has_non_finite;
  const Level loud = least_loud<typename ThreadSegment::R>(survey);
  if (windows.surely_all_hold(points, loud, present, !is_in_range)) {
    return true;
  }
  return !segment.fft.any(!is_in_range) &&
         !segment.fft.any(windows.holding(segment.at_least(points, loud), wanted) != wanted);
}

// Sums of non-negative products must not round to below zero, since callers take their roots.
template <typename T>
__device__ inline bool has_no_negative_sums(Survey survey, TapSummary taps) {
  return !kIsComplex<T> && !survey.has_negative() && !taps.has_negative;
}

// Both ways through the kernel call this. A second copy would double the time to compile it, and a
// loop around one copy would spill the registers of ordinary segments too.
template <typename ThreadSegment, typename R, typename Targets, typename... Point>
__device__ __noinline__ void convolve_points(const Complex<R>* __restrict__ bins,
                                             const Complex<R>* __restrict__ table, Targets targets,
                                             Gain gain, bool clamps, Point... each) {
  const typename ThreadSegment::Fft fft{};
  Complex<R> points[kRadix] = {each...};
  fft.convolve(points, bins, table);
  if (clamps) {
#pragma unroll
    for (Complex<R>& point : points) {
      point = {fmax(point.re, R{}), fmax(point.im, R{})};
    }
  }
  ThreadSegment::undo(points, gain);
  targets.store(points);
}

// Single points are passed in registers, where an array of them would go through the stack.
template <typename ThreadSegment, typename R, typename Targets, typename... Point>
__device__ __forceinline__ void convolve_and_store(const Complex<R> (&points)[kRadix],
                                                   const Complex<R>* bins, const Complex<R>* table,
                                                   Targets targets, Gain gain, bool clamps,
                                                   Point... each) {
  if constexpr (sizeof...(each) < kRadix) {
    convolve_and_store<ThreadSegment>(points, bins, table, targets, gain, clamps, each...,
                                      points[sizeof...(each)]);
  } else {
    // Unless it knows that the warp is converged, the callee cannot keep its uniform registers.
    __syncwarp();
    convolve_points<ThreadSegment>(bins, table, targets, gain, clamps, each...);
  }
}

// Convolves this block's segments, whatever they hold. The arguments are the kernel's.
template <typename ThreadSegment, bool kUnitStride, typename X, typename H, typename Y, typename T,
          typename Bins>
__device__ __forceinline__ void convolve_in_rounds(const X* x, const H* h, Y* y,
                                                   const Bins* spectra,
                                                   const Complex<Real<T>>* table, T fill,
                                                   const Geometry<ThreadSegment::kRank>& geometry,
                                                   const Cutting<ThreadSegment::kRank>& cutting) {
  using R = Real<T>;
  unsigned pending = ~0u;        // The results that have not been stored.
  Level ceiling = kInfinite<R>;  // Samples from this level on are left out.
  for (bool needs_round = true; needs_round;) {
    // No level has the sign bit. The compiler cannot tell, so it finds the segment anew in each
    // round, which takes fewer registers than keeping it.
    const ThreadSegment segment(geometry, cutting, opaque(int(blockIdx.x + ceiling / kSignBit)));
    Complex<R> points[kRadix];
    const unsigned present = segment.template load<kUnitStride>(points, x, fill);
    auto targets = segment.template targets<kUnitStride>(y);
    const Windows<ThreadSegment> windows(segment);
    const Bins& spectrum = spectra[segment.offset.filter];
    const TapSummary taps = spectrum.summary;
    pending &= targets.wanted;

    if (ceiling == kInfinite<R>) {
      const Infinities found = find_infinities<T>(segment, points, present, h + segment.offset.h,
                                                  taps.has_non_finite, pending);
      const unsigned spoilt = found.positive | found.negative;
      targets.store_each(spoilt, [&](int index) { return found.value<T>(index); });
      pending &= ~spoilt;
    }
    segment.drop_from(points, ceiling);
    const Survey survey = segment.survey_thread_group(points);
    ceiling = least_loud<R>(survey);
    targets.wanted = windows.holding(segment.at_least(points, ceiling), pending);
    pending &= ~targets.wanted;
    const unsigned sounding = windows.holding(segment.at_least(points, kOctave<R>), pending);
    targets.store_each(pending & ~sounding, [](int) { return T{}; });
    pending = sounding;
    needs_round = segment.fft.any(pending != 0);

    if (segment.fft.any(targets.wanted != 0)) {
      const Gain gain = Gain::for_band(band_of(survey.level()));
      segment.apply(points, gain);
      convolve_and_store<ThreadSegment>(points, spectrum.bins, table, targets,
                                        {gain.steps + taps.gain.steps},
                                        has_no_negative_sums<T>(survey, taps));
    }
  }
}

}  // namespace cuconv
