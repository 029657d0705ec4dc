// Copies images with their padding:  y[i] = x[i + origin], by the boundary rule.
//
// Mapping  A thread for a few elements.
// Cost     One read and one write.
// Needs    y is dense, and every axis of `windows` has one tap.
#include "image/windows.cuh"

namespace cuconv {

template <typename X, typename T, int kRank>
__global__ __launch_bounds__(kItemThreads) void extend_images(
    const X* __restrict__ x, T* __restrict__ y, const T fill,
    const __grid_constant__ Windows<kRank> windows) {
  windows.for_own_items([&](int, index_t item, const Place<kRank>& place) {
    windows.for_lines(x, place, [&](const WindowLine<X>& line) {
      line.visit(fill, [&](T sample, index_t) { y[item] = sample; }, 1, 1);
      return false;
    });
  });
}

}  // namespace cuconv
