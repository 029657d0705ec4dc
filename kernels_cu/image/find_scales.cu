// Each image's level and typical deviation: the medians of a few scattered samples (scale.cuh).
//
// Mapping  One warp per image, and one lane per sample.
// Cost     One round trip to memory.
// Needs    The images are dense.
#include "common/items.cuh"
#include "image/scale.cuh"

namespace cuconv {

// The median of the lanes' finite values, or zero if there is none.
__device__ inline double median_of_warp(double value) {
  const unsigned finite = __ballot_sync(kAllLanes, is_finite(value));
  int below = 0;
#pragma unroll 4
  for (unsigned other = 0; other < kWarp; ++other) {
    const double seen = shuffle(value, other);
    below += (finite >> other & 1) && (seen < value || (seen == value && other < lane()));
  }
  const unsigned middle = finite & __ballot_sync(kAllLanes, below == __popc(finite) / 2);
  const double median = shuffle(value, middle ? __ffs(middle) - 1 : 0);
  return middle ? median : 0;
}

template <typename X>
__global__ __launch_bounds__(kItemThreads) void find_scales(const X* __restrict__ x,
                                                            ImageScale* __restrict__ scales,
                                                            const index_t images,
                                                            const index_t size) {
  const index_t image = item_index() / kWarp;
  if (image >= images) {
    return;
  }
  // Steps of the golden ratio follow no row or column, whatever the shape.
  const double place = 0x1p-32 * ((lane() + 1) * 0x9e3779b9u);
  const double sample = convert<double>(x[image * size + static_cast<index_t>(place * size)]);
  const double level = median_of_warp(sample);
  const double deviation = fabs(sample - level);
  const double typical = median_of_warp(deviation);
  const double largest = across_warp(is_finite(deviation) ? deviation : 0,
                                     [](double a, double b) { return greater(a, b); });
  const double unit = typical ? typical : largest ? largest : level ? fabs(level) : 1;
  if (lane() == 0) {  // Samples that are summed in float need a gain that a float holds.
    scales[image] = {
        level,
        sizeof(X) < 8 ? greater(0x1p-126, lesser(gain_for(unit), 0x1p126)) : gain_for(unit),
        0,
        0,
        typical == 0,
        0};
  }
}

}  // namespace cuconv
