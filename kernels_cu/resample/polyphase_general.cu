// Resampling by any factors along any axis; see rows.cuh.
//
// Mapping  One thread per output, in the order of y.
// Cost     Two cached loads a product. They are coalesced if rows lie side by side.
// Needs    y overlaps no input.
#include "common/items.cuh"
#include "resample/rows.cuh"

namespace cuconv {

template <typename X, typename H, typename T>
__global__ __launch_bounds__(kItemThreads) void polyphase_general(
    const X* __restrict__ x, const H* __restrict__ h, T* __restrict__ y, const T fill,
    const __grid_constant__ Rows rows, const __grid_constant__ Filter filter) {
  const index_t line = item_index() / rows.inner;
  if (line >= rows.outer * rows.m) {
    return;
  }
  x += line / rows.m * rows.outer_stride + item_index() % rows.inner * rows.inner_stride;
  const index_t position = rows.shift + line % rows.m * filter.down;
  index_t sample = position / filter.up;
  index_t tap = position % filter.up;
  const auto tap_at = [&](index_t i) { return convert<Tap<H, T>>(h[i * filter.stride]); };
  T sum = {};
  if (sample < rows.n && filter.taps <= position + 1) {  // Every tap meets a sample of x.
#pragma unroll 4
    for (; tap < filter.taps; tap += filter.up, --sample) {
      sum = multiply_add(tap_at(tap), convert<T>(x[sample * rows.stride]), sum);
    }
  }
  for (; tap < filter.taps; tap += filter.up, --sample) {
    sum = multiply_add(tap_at(tap), sample_at(x, rows, fill, sample), sum);
  }
  y[item_index()] = filter.amplify(sum);
}

}  // namespace cuconv
