// Takes each template's mean off, and scales it to a norm of 1. A flat one becomes zeros, and one
// that is not finite becomes NaN throughout.
//
// Mapping  One block per template.
// Cost     Four reads of it, in double precision.
// Needs    The templates are dense.
#include "image/block_total.cuh"
#include "image/scale.cuh"

namespace cuconv {

template <typename H, typename T>
__global__ __launch_bounds__(kFilterThreads) void centre_templates(const H* __restrict__ h,
                                                                   T* __restrict__ y,
                                                                   const index_t size) {
  h += blockIdx.x * size;
  y += blockIdx.x * size;
  // The difference of two halves cannot overflow.
  const auto offset = [&](index_t i) {
    return convert<double>(h[i]) / 2 - convert<double>(h[0]) / 2;
  };
  const double gain = gain_for(across_block<double>(
      size, [&](index_t i) { return fabs(offset(i)); },
      [](double a, double b) { return fmax(a, b); }));
  const double mean =
      sum_of_block<double>(size, [&](index_t i) { return gain * offset(i); }) / size;
  const auto centred = [&](index_t i) { return gain * offset(i) - mean; };
  const double energy =
      sum_of_block<double>(size, [&](index_t i) { return centred(i) * centred(i); });
  const double factor = energy == 0 ? 0 : 1 / sqrt(energy);
#pragma unroll 8
  for (index_t i = threadIdx.x; i < size; i += kFilterThreads) {
    y[i] = factor * centred(i);
  }
}

}  // namespace cuconv
