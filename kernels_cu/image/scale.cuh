// What `match_template` knows of the size of an image's samples.
//
// A transform's rounding error is a few eps of the loudest window's samples, in every output. A
// score divides that by its own window's deviation. So the image is centred on its typical level,
// and outliers are marked as NaN. Any window that is still too quiet, or holds a mark, is summed
// directly.
#pragma once

#include "common/warp.cuh"

namespace cuconv {

// A window's deviation may be this many times below the loudest window's samples. That allows the
// transform 8 eps, for scores within 1e-3 in float and 1e-9 in double.
template <typename T>
constexpr float kContrast = kSame<T, float> ? 1 << 10 : 1 << 19;

// A window that is not flat has at least this variance, and so can be told from a flat one.
constexpr double kLeastVariance = 0x1p-100;

// cuconv/_image/algorithms/matching.py has the size of this struct.
struct ImageScale {
  double level;
  double gain;  // This power of two takes a typical deviation from the level to between 1 and 2.
  // These are the bits of floats, after the gain. They cannot be negative, so they order as
  // integers.
  unsigned loudest;    // This is the largest mean square of a window.
  unsigned peak;       // This is the largest magnitude that has not been marked.
  int is_mostly_flat;  // Then no deviation is typical, and none is an outlier.
  int unused;
};

// All lanes call this. They seldom have to write, and then mostly to one address.
__device__ inline void raise_to(unsigned* largest, float value) {
  unsigned bits = value == value ? __float_as_uint(value) : 0;
  const auto address = reinterpret_cast<unsigned long long>(largest);
  if (__ballot_sync(kAllLanes, address != shuffle(address, 0)) == 0) {
    bits = max_of_warp(bits) * (lane() == 0);
  }
  if (bits > 0 && bits > *static_cast<volatile unsigned*>(largest)) {
    atomicMax(largest, bits);
  }
}

// The power of two that takes a positive number to between 1 and 2, or as near as a double can.
__device__ inline double gain_for(double size) {
  const index_t exponent = __double_as_longlong(size) >> 52;
  return __longlong_as_double(greater<index_t>(2046 - exponent, 1) << 52);
}

}  // namespace cuconv
