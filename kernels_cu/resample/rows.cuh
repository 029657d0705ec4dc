// What the resampling kernels are told. Along each row of x, with p = shift + i * down,
//
//   y[i] = gain * sum_t h[p % up + t * up] * x[p / up - t],
//
// over the taps that exist. So no inserted zero is multiplied, and no dropped output computed.
// Zero padding takes no part either, so a NaN tap that meets it does no harm.
//
// cuconv/_resample/algorithms/rows.py fills these structs. Strides count elements.
#pragma once

#include "common/boundary.cuh"

namespace cuconv {

// h is [outer][taps][inner]. Unless it is a bank, its outer and inner strides are zero.
struct Filter {
  index_t taps;
  index_t outer_stride;
  index_t stride;
  index_t inner_stride;
  index_t gain;
  index_t up;
  index_t down;

  template <typename T>
  __device__ T amplify(T sum) const {
    return static_cast<Real<T>>(gain) * sum;
  }
};

// x is [outer][n][inner], and y is [outer][m][inner] and contiguous.
struct Rows {
  index_t outer;
  index_t inner;
  index_t n;
  index_t m;
  index_t shift;
  index_t outer_stride;
  index_t stride;
  index_t inner_stride;
  Boundary extension;
};

// Real taps stay real on complex samples.
template <typename H, typename T>
using Tap = Select<kIsComplex<H>, T, Real<T>>;

// A sample past either end of a row. It is rare, and long, so it stays out of the callers' loops.
template <typename T, typename X>
__device__ __noinline__ T sample_beyond(const X* row, const Rows& rows, T fill, index_t index) {
  using R = Real<T>;
  const index_t n = rows.n;
  const auto at = [&](index_t i) { return convert<T>(row[i * rows.stride]); };
  const auto laps = [&](index_t period) { return index / period - (index % period < 0); };
  if (rows.extension <= Boundary::kConstant) {
    return fill;
  }
  if (rows.extension < Boundary::kAntisymmetric) {
    return at(extended_source(index, n, rows.extension));
  }
  if (rows.extension == Boundary::kAntisymmetric) {
    return R(laps(n) % 2 ? -1 : 1) * at(extended_source(index, n, Boundary::kSymmetric));
  }
  if (n == 1) {
    return at(0);
  }
  if (rows.extension ==
      Boundary::kAntireflect) {  // Each lap there and back adds twice the row's rise.
    const index_t lap = laps(2 * n - 2);
    const index_t place = index - lap * (2 * n - 2);
    const T turned = place < n ? at(place) : R(2) * at(n - 1) - at(2 * n - 2 - place);
    const T first_lap = R(2) * at(0) - at(lesser(greater<index_t>(-index, 0), n - 1));
    return index < 0 && index > -n ? first_lap : turned + R(2 * lap) * (at(n - 1) - at(0));
  }
  const index_t end = index < 0 ? 0 : n - 1;
  const index_t other = rows.extension == Boundary::kLine ? n - 1 - end : index < 0 ? 1 : n - 2;
  return at(end) + R(index - end) / R(other - end) * (at(other) - at(end));
}

template <typename T, typename X>
__device__ inline T sample_at(const X* row, const Rows& rows, T fill, index_t index) {
  const bool inside = index >= 0 && index < rows.n;
  return inside ? convert<T>(row[index * rows.stride]) : sample_beyond(row, rows, fill, index);
}

// Output `index` of a row, straight from global memory.
template <typename T, typename X, typename H>
__device__ inline T plain_output(const X* row, const H* h, T fill, const Rows& rows,
                                 const Filter& filter, index_t index) {
  const index_t position = rows.shift + index * filter.down;
  index_t sample = position / filter.up;
  index_t tap = position % filter.up;
  index_t end = filter.taps;
  if (rows.extension == Boundary::kZero) {
    const index_t skipped = greater<index_t>(sample - (rows.n - 1), 0);
    sample -= skipped;
    tap += skipped * filter.up;
    end = lesser(end, position + 1);
  }
  const auto tap_at = [&](index_t i) { return convert<Tap<H, T>>(h[i * filter.stride]); };
  T sum = {};
  if (sample < rows.n && end <= position + 1) {  // Every tap meets a sample of x.
#pragma unroll 4
    for (; tap < end; tap += filter.up, --sample) {
      sum = multiply_add(tap_at(tap), convert<T>(row[sample * rows.stride]), sum);
    }
  }
  for (; tap < end; tap += filter.up, --sample) {
    sum = multiply_add(tap_at(tap), sample_at(row, rows, fill, sample), sum);
  }
  return filter.amplify(sum);
}

}  // namespace cuconv
