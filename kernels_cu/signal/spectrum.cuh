// A filter as filter_spectrum.cu writes it and overlap_save.cu reads it.
#pragma once

#include "signal/range.cuh"

namespace cuconv {

// One load reads this whole. The flags fill it, since padding would be memory that no thread wrote.
struct alignas(8) TapSummary {
  Gain gain;  // The bins include this gain.
  short has_negative;
  short has_non_finite;  // The bins have zeros for such taps.
};

template <typename R, int kSize, bool kGuarded>
struct Spectrum {
  Complex<R> bins[kSize];
};

// The summary takes the room of 16 bins, so that the next filter starts on a cache line too.
template <typename R, int kSize>
struct Spectrum<R, kSize, true> {
  Complex<R> bins[kSize];
  TapSummary summary;
  char padding[16 * sizeof(Complex<R>) - sizeof(TapSummary)];
};

}  // namespace cuconv
