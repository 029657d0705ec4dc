// Sums the outputs that are NaN again, without the weights that are zero. SciPy leaves those out,
// so a NaN in the corner of a round kernel's window does no harm.
//
// Mapping  The blocks take turns at stretches of y, and a thread sums a whole output.
// Cost     None without a zero weight. Otherwise one read of y, and a direct sum for each NaN,
// which
//          ends at the first line that has one.
// Needs    y and the weights are dense.
#include "image/windows.cuh"

namespace cuconv {

template <typename X, typename H, typename Y, int kRank>
__global__ __launch_bounds__(kItemThreads) void skip_zero_weights(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y, const Wide<Y> fill,
    const index_t taps, const bool conjugates, const __grid_constant__ Windows<kRank> windows) {
  using Sum = Wide<Y>;
  const auto weight = [&](index_t tap) {
    return conjugate_if(conjugates, convert<Wide<H>>(h[tap]));
  };
  bool has_zero = false;
  for (index_t tap = threadIdx.x; tap < taps; tap += kItemThreads) {
    has_zero |= magnitude(weight(tap)) == 0;
  }
  if (!__syncthreads_or(has_zero)) {
    return;
  }

  const index_t step = index_t{gridDim.x} * kItemThreads * kItemsEach;
  for (index_t first = first_item(); first < windows.items; first += step) {
    unsigned spoilt = 0;
#pragma unroll
    for (int i = 0; i < kItemsEach; ++i) {
      const index_t item = first + i * kWarp;
      spoilt |= (item < windows.items &&
                 is_nan(convert<Select<kIsComplex<Y> || kIsFloat<Y>, Y, float>>(y[item])))
                << i;
    }
    for (; spoilt; spoilt &= spoilt - 1) {
      const index_t item = first + (__ffs(spoilt) - 1) * kWarp;
      Sum sum = {};
      windows.for_lines(x, windows.locate(item), [&](const WindowLine<X>& line) {
        line.visit(fill, [&](Sum sample, index_t tap) {
          sum = magnitude(weight(tap)) == 0 ? sum : multiply_add(weight(tap), sample, sum);
        });
        return !is_nan(sum);
      });
      if (!is_nan(sum)) {
        y[item] = convert<Y>(sum);
      }
    }
  }
}

}  // namespace cuconv
