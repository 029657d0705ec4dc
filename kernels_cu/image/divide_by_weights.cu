// Finishes `nanconvolve`:  y *= sum(h) / weight, where an output's weight is the sum of the taps
// that meet samples.
//
// Mapping  A thread for a few outputs. A transform's error follows the whole kernel's norm, so the
//          thread sums an output directly if its weight is faint beside that.
// Cost     One pass over y and the weights, and one over its window for each direct sum.
// Needs    y, the weights and the kernels are dense. `fill` is NaN if the outside is missing.
#include "image/kernel_sum.cuh"

namespace cuconv {

constexpr double kLeastWeight = 1.0 / 32;

template <typename T>
__device__ inline T quotient(T a, T b) {
  if constexpr (kIsComplex<T>) {
    const Real<T> scale = 1 / (fabs(b.re) + fabs(b.im));  // The square of b could leave the range.
    const T unit = scale * b;
    return (scale / (unit.re * unit.re + unit.im * unit.im)) * (a * conjugate_if(true, unit));
  } else {
    return a / b;
  }
}

// Whether the windows of a warp's outputs, which lie on one line, hold no sample at all. That makes
// short work of a wide gap, since the lanes share the loads.
template <typename X, typename T, int kRank>
__device__ inline bool is_gap(const X* x, T fill, const Place<kRank>& place,
                              const Windows<kRank>& windows) {
  return windows.for_lines(x, place, [&](const WindowLine<X>& line) {
    bool has_sample = false;
    line.visit(
        fill, [&](T sample, index_t) { has_sample |= !is_nan(sample); }, line.axis.k + kWarp - 1,
        kWarp);
    return __ballot_sync(kAllLanes, has_sample) == 0;
  });
}

template <typename X, typename H, typename T, int kRank>
__device__ inline T direct_output(const X* x, const H* h, T fill, Wide<T> whole,
                                  const Place<kRank>& place, const Windows<kRank>& windows) {
  Wide<T> sum = {};
  KernelSum<T> present = {};
  windows.for_lines(x, place, [&](const WindowLine<X>& line) {
    line.visit(fill, [&](T sample, index_t offset) {
      if (!is_nan(sample)) {
        const Wide<H> tap = convert<Wide<H>>(h[offset]);
        sum = multiply_add(tap, convert<Wide<T>>(sample), sum);
        present.sum = present.sum + convert<Wide<T>>(tap);
        present.norm += magnitude(tap);
      }
    });
    return true;
  });
  return present.counts_as_zero() ? not_a_number<T>()
                                  : convert<T>(whole * quotient(sum, present.sum));
}

template <typename X, typename H, typename T, int kRank>
__global__ __launch_bounds__(kItemThreads) void divide_by_weights(
    const X* __restrict__ x, const H* __restrict__ h, const KernelSum<T>* __restrict__ sums,
    const T* __restrict__ weights, T* __restrict__ y, const T fill, const index_t taps,
    const bool is_bank, const bool preserves_nan, const __grid_constant__ Windows<kRank> windows) {
  const auto sum_for = [&](index_t item) -> const KernelSum<T>& {
    return sums[is_bank ? windows.own_filter(windows.locate(item)) / taps : 0];
  };
  T own_sums[kItemsEach];
  T own_weights[kItemsEach];
#pragma unroll
  for (int i = 0; i < kItemsEach; ++i) {
    const index_t item = first_item() + i * kWarp;
    if (item < windows.items) {
      own_sums[i] = y[item];
      own_weights[i] = weights[item];
    }
  }

  unsigned faint = 0;
#pragma unroll
  for (int i = 0; i < kItemsEach; ++i) {
    const index_t item = first_item() + i * kWarp;
    if (item < windows.items) {
      const KernelSum<T>& whole = sum_for(item);
      if (whole.counts_as_zero() || !is_finite(whole.norm) ||
          (preserves_nan && is_nan(convert<T>(x[windows.central_sample(windows.locate(item))])))) {
        y[item] = not_a_number<T>();
      } else if (magnitude(own_weights[i]) >= kLeastWeight * whole.norm) {
        y[item] = own_sums[i] * quotient(convert<T>(whole.sum), own_weights[i]);
      } else {
        faint |= 1u << i;
      }
    }
  }

  for (unsigned turns = or_of_warp(faint); turns; turns &= turns - 1) {
    const int i = __ffs(turns) - 1;
    const index_t item = lesser(first_item() + i * kWarp, windows.items - 1);
    const Place<kRank> place = windows.locate(item);
    const index_t along = place.index[kRank - 1] - lane();
    const bool is_on_one_line = __ballot_sync(kAllLanes, along != shuffle(along, 0)) == 0;
    const bool is_empty = is_on_one_line && is_gap(x, fill, place, windows);
    if (faint >> i & 1) {
      y[item] = is_empty ? not_a_number<T>()
                         : direct_output(x, h, fill, sum_for(item).sum, place, windows);
    }
  }
}

}  // namespace cuconv
