// Dense weights by direct sums that leave out those that are zero, as SciPy does. So a NaN in the
// corner of a round kernel's window does no harm.
//
// Mapping  A thread sums a whole output. With kMends, y holds a convolution's results, and the
//          blocks take turns at stretches of it to sum only those again that are NaN.
// Cost     Two cached loads a product, up to the first line that has a NaN. Mending takes one read
//          of y, and nothing if no weight is zero.
// Needs    y and the weights are dense.
#include "image/combination.cuh"
#include "image/windows.cuh"

namespace cuconv {

template <typename T>
__device__ inline bool is_zero(T value) {
  if constexpr (kIsComplex<T>) {
    return value.re == 0 && value.im == 0;
  } else {
    return value == 0;
  }
}

template <typename X, typename H, typename Y, bool kMends, int kRank>
__global__ __launch_bounds__(kItemThreads) void sum_windows(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y, const Wide<Y> fill,
    const index_t taps, const bool conjugates, const Rounding rounding,
    const __grid_constant__ Windows<kRank> windows) {
  using Sum = Wide<Y>;
  const auto weight = [&](index_t tap) {
    return conjugate_if(conjugates, convert<Wide<H>>(h[tap]));
  };
  const auto store_sum = [&](index_t item) {
    Sum sum = {};
    windows.for_lines(x, windows.locate(item), [&](const WindowLine<X>& line) {
      line.visit(fill, [&](Sum sample, index_t tap) {
        sum = is_zero(weight(tap)) ? sum : multiply_add(weight(tap), sample, sum);
      });
      return !is_nan(sum);
    });
    if constexpr (kIsInteger<Y>) {
      y[item] = truncated<Y>(rounding.rounded_outwards(sum));
    } else {
      y[item] = convert<Y>(sum);
    }
  };

  if constexpr (kMends) {
    bool has_zero = false;
    for (index_t tap = threadIdx.x; tap < taps; tap += kItemThreads) {
      has_zero |= is_zero(weight(tap));
    }
    const index_t end = __syncthreads_or(has_zero) ? windows.items : 0;
    const index_t step = index_t{gridDim.x} * kItemThreads * kItemsEach;
    for (index_t first = first_item(); first < end; first += step) {
      unsigned spoilt = 0;
#pragma unroll
      for (int i = 0; i < kItemsEach; ++i) {
        using Number = Select<kIsFloat<Real<Y>>, Y, float>;
        const index_t item = first + i * kWarp;
        spoilt |= (item < end && is_nan(convert<Number>(y[item]))) << i;
      }
      for (; spoilt; spoilt &= spoilt - 1) {
        store_sum(first + (__ffs(spoilt) - 1) * kWarp);
      }
    }
  } else if (item_index() < windows.items) {
    store_sum(item_index());
  }
}

}  // namespace cuconv
