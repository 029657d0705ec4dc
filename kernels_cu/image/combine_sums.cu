// Takes a convolution's dense sums into y, as one term of a filter (combination.cuh).
//
// Mapping  A thread for a few elements.
// Cost     One pass over the sums and y.
// Needs    `windows` has the strides of y in the place of those of x.
#include "image/combination.cuh"
#include "image/windows.cuh"

namespace cuconv {

template <typename T, typename Y, typename Combine, int kRank>
__global__ __launch_bounds__(kItemThreads) void combine_sums(
    const T* __restrict__ sums, Y* __restrict__ y, const Rounding rounding,
    const __grid_constant__ Windows<kRank> windows) {
  Y* addresses[kItemsEach] = {};
  Y results[kItemsEach];
  windows.for_own_items([&](int i, index_t item, const Place<kRank>& place) {
    T sum = sums[item];
    if constexpr (kIsInteger<Y>) {
      sum = rounding.rounded_outwards(sum);
    }
    addresses[i] = y + windows.own_sample(place);
    results[i] = Combine::result(Combine::term(sum), addresses[i]);
  });
#pragma unroll
  for (int i = 0; i < kItemsEach; ++i) {
    if (addresses[i]) {
      *addresses[i] = results[i];
    }
  }
}

}  // namespace cuconv
