// What the first kernel of a large transform has seen of an operand.
//
// A signal's gain (range.cuh) depends on all its samples, and a pass to find it would cost a tenth
// of the call. So the first kernel runs with no gain and sets these flags, and is then launched
// again on a small grid. On ordinary data that launch ends at once. Otherwise it repeats the work
// for the signals that need a gain.
//
// An operand has an array of flags that starts as zeros: one item for all its signals, and then one
// for each. A kernel finds its signal's number in `Offsets::h`, which it has no other use for.
#pragma once

#include "signal/range.cuh"

namespace cuconv {

// The values are those of cuconv/_signal/algorithms/screening.py.
enum class Screening : int {
  kPlain,     // The values are not the caller's, and there are no flags.
  kFlagging,  // NaN and infinities become zeros, and the flags are set.
  kRescaling  // The second launch repeats the signals that need a gain.
};

// A byte for each band that holds a sample, and then one for NaN and infinities. Threads only ever
// store a 1 to a byte, so they need no atomics.
struct RangeFlags {
  static constexpr int kNonFinite = kBands;

  unsigned long long bytes;

  __device__ bool has(int flag) const {
    return bytes >> 8 * flag & 1;
  }

  __device__ void set(int flag) {
    reinterpret_cast<char*>(&bytes)[flag] = 1;
  }

  __device__ bool has_outer_band() const {
    return (bytes & 0x0101000101) != 0;
  }

  __device__ Gain gain() const {
    int highest = kMiddleBand;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      highest = has(band) ? band : highest;
    }
    return Gain::for_band(highest);
  }
};

// `seen` is an earlier copy of the signal's flags. Without it every thread would store to one byte.
__device__ inline void note_range(RangeFlags* flags, index_t signal, RangeFlags seen, Level level,
                                  bool has_non_finite) {
  const int band = band_of(level);
  if (level != 0 && !seen.has(band)) {
    if (band != kMiddleBand) {
      flags[0].set(band);
    }
    flags[1 + signal].set(band);
  }
  if (has_non_finite && !seen.has(RangeFlags::kNonFinite)) {
    flags[0].set(RangeFlags::kNonFinite);
    flags[1 + signal].set(RangeFlags::kNonFinite);
  }
}

// The last kernel has the number of the signal in the low half of `numbers`, and the filter's in
// the high one.
__device__ inline Gain joint_gain(const RangeFlags* x_flags, const RangeFlags* h_flags,
                                  index_t numbers) {
  const RangeFlags of_x = x_flags[1 + static_cast<unsigned>(numbers)];
  const RangeFlags of_h = h_flags[1 + (numbers >> 32)];
  return {of_x.gain().steps + of_h.gain().steps};
}

}  // namespace cuconv
