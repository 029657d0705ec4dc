// Gives the results of a segment that a NaN or an infinity takes part in, as a direct sum would.
//
// Such a result depends only on the signs of its non-finite products. Each factor is described by
// whether it may be positive and whether it may be negative. NaN and zero count as both, since
// either makes NaN of such a product, and so do complex numbers. A thread then follows one tap
// through all its results in a few operations on masks.
#pragma once

#include "signal/windows.cuh"

namespace cuconv {

// The results that have a product of +Inf, and of -Inf. One that is in both is NaN.
struct Infinities {
  unsigned positive;
  unsigned negative;

  template <typename T>
  __device__ T value(int index) const {
    if constexpr (!kIsComplex<T>) {
      if ((positive ^ negative) >> index & 1) {
        const T infinity = from_level<T>(kInfinite<T>);
        return positive >> index & 1 ? infinity : -infinity;
      }
    }
    return not_a_number<T>();
  }
};

template <int kSign, typename T>
__device__ inline bool may_have_sign(T value) {
  if constexpr (kIsComplex<T>) {
    return true;
  } else {
    return !(kSign * value < 0);
  }
}

// Finds them among the `sought` results. `present` leaves out zero padding, which takes no part in
// a sum.
template <typename T, typename ThreadSegment, typename H>
__device__ __forceinline__ Infinities find_infinities(const ThreadSegment& segment,
                                                      const typename ThreadSegment::Points& points,
                                                      unsigned present, const H* h,
                                                      bool has_non_finite_taps, unsigned sought) {
  const Windows<ThreadSegment> windows(segment);
  const auto& fft = segment.fft;
  const unsigned non_finite = segment.where(points, [](T value) { return !is_finite(value); });
  if (!fft.any(non_finite != 0 || has_non_finite_taps)) {
    return {};
  }
  const unsigned positive = segment.where(points, may_have_sign<1, T>) & present;
  const unsigned negative = segment.where(points, may_have_sign<-1, T>) & present;
  const unsigned nan = non_finite & positive & negative;
  // NaN samples are the usual case, and spoil their windows whatever the taps are.
  const unsigned spoilt = windows.holding(nan, sought);
  Infinities found{spoilt, spoilt};
  if (fft.any(non_finite != nan || has_non_finite_taps)) {
    enum { kPositive, kNegative, kNonFinite };
    *fft.word(fft.member, kPositive) = positive;
    *fft.word(fft.member, kNegative) = negative;
    *fft.word(fft.member, kNonFinite) = non_finite;
    fft.meet();
    windows.for_each_tap(h, [&](H stored, int distance) {
      const T tap = convert<T>(stored);
      const unsigned counts =
          sought & (is_finite(tap) ? windows.earlier(kNonFinite, distance) : ~0);
      const unsigned up = windows.earlier(kPositive, distance) & counts;
      const unsigned down = windows.earlier(kNegative, distance) & counts;
      if (may_have_sign<1>(tap)) {
        found = {found.positive | up, found.negative | down};
      }
      if (may_have_sign<-1>(tap)) {
        found = {found.positive | down, found.negative | up};
      }
    });
    fft.meet();
  }
  return found;
}

}  // namespace cuconv
