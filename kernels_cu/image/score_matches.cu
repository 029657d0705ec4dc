// Turns the products of centred images and templates into scores:  y /= sqrt(taps * variance).
//
// Mapping  A thread for a few outputs. It sums those directly that a transform cannot give within
//          the promised accuracy (scale.cuh).
// Cost     One pass over y and the variances, and two over its window for each direct sum.
// Needs    y is dense. The variances have the images' dense layout.
#include "image/scale.cuh"
#include "image/windows.cuh"

namespace cuconv {

template <typename X, typename T, int kRank>
__device__ __noinline__ T direct_score(const X* x, const T* h, index_t taps, index_t item,
                                       const Windows<kRank>& windows) {
  const Place<kRank> place = windows.locate(item);
  // The difference of two halves cannot overflow.
  const double pivot = convert<double>(x[windows.own_sample(place)]) / 2;
  double largest = 0;
  const bool is_all_finite = windows.for_lines(x, place, [&](const WindowLine<X>& line) {
    line.visit(0.0,
               [&](double sample, index_t) { largest = fmax(largest, fabs(sample / 2 - pivot)); });
    return is_finite(largest);
  });
  if (!is_all_finite) {
    return not_a_number<T>();
  }
  const double gain = gain_for(largest);
  double first = 0;
  double second = 0;
  double product = 0;
  windows.for_lines(x, place, [&](const WindowLine<X>& line) {
    line.visit(0.0, [&](double sample, index_t tap) {
      const double deviation = gain * (sample / 2 - pivot);
      first += deviation;
      second += deviation * deviation;
      product += deviation * h[tap];
    });
    return true;
  });
  return second == 0 ? 0 : product / sqrt(second - first * first / taps);
}

template <typename T>
__device__ inline T clamped(T score) {
  return score < -1 ? -1 : score > 1 ? 1 : score;
}

template <typename X, typename T, int kRank>
__global__ __launch_bounds__(kItemThreads) void score_matches(
    const X* __restrict__ x, const T* __restrict__ h, const T* __restrict__ variances,
    const ImageScale* __restrict__ scales, T* __restrict__ y, const index_t size,
    const index_t taps, const __grid_constant__ Windows<kRank> windows) {
  const WindowAxis& last = windows.axes[kRank - 1];
  const bool has_batch_last = last.k == 1;
  T products[kItemsEach];
  T own_variances[kItemsEach];
  T least_variances[kItemsEach];  // It is NaN under a template of NaN.
  windows.for_own_items([&](int i, index_t item, const Place<kRank>& place, bool is_new_line) {
    const index_t offset = windows.own_sample(place);
    products[i] = y[item];
    own_variances[i] = variances[offset];
    if (is_new_line || has_batch_last) {
      const ImageScale& scale = scales[offset / size];
      const float peak = __uint_as_float(scale.peak);
      const float loudest = lesser(__uint_as_float(scale.loudest), peak * peak);
      // Near the least variance, that bound has itself changed the sums.
      const T least = greater<T>(loudest / (kContrast<T> * kContrast<T>), 0x1p40 * kLeastVariance);
      least_variances[i] = is_nan(h[windows.own_filter(place)]) ? not_a_number<T>() : least;
    } else {
      least_variances[i] = least_variances[greater(i - 1, 0)];
    }
  });

  const T root_of_taps = sqrt(static_cast<T>(taps));
  unsigned inaccurate = 0;
#pragma unroll
  for (int i = 0; i < kItemsEach; ++i) {
    const index_t item = first_item() + i * kWarp;
    const T variance = own_variances[i];
    if (item >= windows.items) {
      break;
    } else if (is_nan(variance) || is_nan(least_variances[i])) {
      y[item] = not_a_number<T>();
    } else if (variance == 0) {
      y[item] = 0;
    } else if (variance >= least_variances[i] && is_finite(variance) && is_finite(products[i])) {
      y[item] = clamped(products[i] / (root_of_taps * sqrt(variance)));
    } else {
      inaccurate |= 1u << i;
    }
  }
  for (; inaccurate; inaccurate &= inaccurate - 1) {
    const index_t item = first_item() + (__ffs(inaccurate) - 1) * kWarp;
    y[item] = clamped(direct_score(x, h, taps, item, windows));
  }
}

}  // namespace cuconv
