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

// The least variance of a window that a transform serves. It is NaN under a template of NaN.
template <typename T>
__device__ inline T least_variance(const ImageScale& scale, T first_tap) {
  const float peak = __uint_as_float(scale.peak);
  const float loudest = lesser(__uint_as_float(scale.loudest), peak * peak);
  // Near the least variance of all, that bound has itself changed the sums.
  const T least =
      greater<T>(loudest * (1 / (kContrast<T> * kContrast<T>)), 0x1p40 * kLeastVariance);
  return is_nan(first_tap) ? first_tap : least;
}

// Stores a score, unless it has to be summed directly. Returns whether it did.
template <typename T>
__device__ inline bool store_score(T* y, T product, T variance, T least, T taps) {
  const T score = variance == 0 ? 0 : clamped(product * rsqrt(taps * variance));
  const bool is_lost = is_nan(variance) || is_nan(least);
  const bool is_accurate = variance >= least && is_finite(taps * variance) && is_finite(product);
  const bool stores = is_lost || variance == 0 || is_accurate;
  if (stores) {
    *y = is_lost ? not_a_number<T>() : score;
  }
  return stores;
}

template <typename X, typename T, int kRank>
__global__ __launch_bounds__(kItemThreads, 4) void score_matches(
    const X* __restrict__ x, const T* __restrict__ h, const T* __restrict__ variances,
    const ImageScale* __restrict__ scales, T* __restrict__ y, const index_t size,
    const index_t taps, const __grid_constant__ Windows<kRank> windows) {
  const WindowAxis& last = windows.axes[kRank - 1];
  unsigned unstored = 0;
  // Each turn takes those of the thread's outputs that lie along one row of an image.
#pragma unroll 1
  for (int turn = 0; turn < kItemsEach; ++turn) {
    const index_t item = first_item() + turn * kWarp;
    if (item >= windows.items) {
      break;
    }
    const Place<kRank> place = windows.locate(item);
    const index_t offset = windows.own_sample(place);
    const bool is_along_row = last.k > 1 && last.x_stride == 1;
    const int left = clamp_to((last.m - place.index[kRank - 1] - 1) / kWarp + 1, kItemsEach - turn);
    const int count = is_along_row ? left : 1;
    T products[kItemsEach];
    T own_variances[kItemsEach];
#pragma unroll
    for (int i = 0; i < kItemsEach; ++i) {
      products[i] = i < count ? y[item + i * kWarp] : 0;
      own_variances[i] = i < count ? variances[offset + i * kWarp] : 0;
    }
    const T least = least_variance(scales[offset / size], h[windows.own_filter(place)]);
#pragma unroll
    for (int i = 0; i < kItemsEach; ++i) {
      if (i < count &&
          !store_score<T>(y + item + i * kWarp, products[i], own_variances[i], least, taps)) {
        unstored |= 1u << (turn + i);
      }
    }
    turn += count - 1;
  }
  for (; unstored; unstored &= unstored - 1) {
    const index_t item = first_item() + (__ffs(unstored) - 1) * kWarp;
    y[item] = clamped(direct_score(x, h, taps, item, windows));
  }
}

}  // namespace cuconv
