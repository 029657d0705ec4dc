// Feedback of any order, in place: y[i] += sum_t weights[t] * y[i - lags[t]].
//
// Mapping  One warp per row, which it walks 32 outputs at a time. Each lane first sums the taps
//          that reach earlier steps. The lags below 32 then go from lane to lane by shuffles.
// Cost     A round trip to the L2 cache for each step, and a load for each tap that is not zero.
// Needs    The lags descend. `near[lag]` repeats the weights of lags 1 to 31, with their zeros.
#include "common/rows.cuh"
#include "common/warp.cuh"

namespace cuconv {

template <typename T, typename C>
__global__ __launch_bounds__(kItemThreads) void long_feedback(
    T* y, const index_t* __restrict__ lags, const C* __restrict__ weights,
    const C* __restrict__ near, const index_t taps, const __grid_constant__ Rows rows) {
  const index_t row = item_index() / kWarp;
  if (row >= rows.count) {
    return;
  }
  y += rows.offset(row);
  const bool has_near = lags[taps - 1] < kWarp;
  bool is_spoilt = false;

  for (index_t i = lane(); i - lane() < rows.n; i += kWarp) {
    const bool inside = i < rows.n;
    T sum = inside ? y[i * rows.stride] : T{};
#pragma unroll 8
    for (index_t tap = 0; tap < taps; ++tap) {
      const index_t lag = lags[tap];
      const bool is_earlier = inside && lag > lane() && lag <= i;
      sum = multiply_add(weights[tap], is_earlier ? y[(i - lag) * rows.stride] : T{}, sum);
    }
    if (has_near) {
#pragma unroll
      for (unsigned finished = 0; finished + 1 < kWarp; ++finished) {
        const T sums = multiply_add(near[(lane() - finished) % kWarp], shuffle(sum, finished), sum);
        sum = lane() > finished ? sums : sum;
      }
    }

    // SciPy multiplies the zero taps too, so every output after a NaN or an infinity is NaN.
    const unsigned spoilt = __ballot_sync(kAllLanes, !is_finite(sum));
    if (inside) {
      y[i * rows.stride] = is_spoilt || spoilt % (1u << lane()) ? not_a_number<T>() : sum;
    }
    is_spoilt |= spoilt != 0;
    __syncwarp();
  }
}

}  // namespace cuconv
