// Prepares images for a transform:  y = gain * (x - level), with NaN for an outlier (scale.cuh).
//
// Mapping  A block takes a stretch of one image.
// Cost     One read and one write.
// Needs    Dense images, and the `loudest` window of each from box_variances.cu.
#include "common/items.cuh"
#include "image/scale.cuh"

namespace cuconv {

constexpr int kCentredEach = 8;

template <typename X, typename T>
__global__ __launch_bounds__(kItemThreads) void centre_images(const X* __restrict__ x,
                                                              T* __restrict__ y, ImageScale* scales,
                                                              const index_t size,
                                                              const unsigned blocks_each) {
  const index_t image = blockIdx.x / blocks_each;
  const index_t first = index_t{blockIdx.x % blocks_each} * kItemThreads * kCentredEach;
  const int count = clamp_to(size - first, kItemThreads * kCentredEach);
  x += image * size + first;
  y += image * size + first;
  X samples[kCentredEach];
#pragma unroll
  for (int i = 0; i < kCentredEach; ++i) {
    samples[i] = x[lesser<int>(threadIdx.x + i * kItemThreads, count - 1)];
  }

  ImageScale& scale = scales[image];
  const double level = scale.level;
  const double gain = scale.gain;
  // Marks cost direct sums, so they are made only if typical windows would need those otherwise.
  const bool marks =
      !scale.is_mostly_flat && sqrt(__uint_as_float(scale.loudest)) > kContrast<T> / 2;
  float peak = 0;
#pragma unroll
  for (int i = 0; i < kCentredEach; ++i) {
    // A window with a sample that is not finite has no score, and a zero is quicker to transform.
    const double sample = convert<double>(samples[i]);
    const T centred = is_finite(sample) ? gain * (sample - level) : 0;
    const bool is_outlier = marks && fabs(centred) > kContrast<T> / 8;
    peak = is_outlier ? peak : greater<float>(peak, fabs(centred));
    if (threadIdx.x + i * kItemThreads < count) {
      y[threadIdx.x + i * kItemThreads] = is_outlier ? not_a_number<T>() : centred;
    }
  }
  raise_to(&scale.peak, peak);
}

}  // namespace cuconv
