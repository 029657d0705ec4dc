// The `KernelSum` of each kernel of a bank.
//
// Mapping  One block per kernel.
// Cost     Two reads of it.
// Needs    The kernels are dense.
#include "image/block_total.cuh"
#include "image/kernel_sum.cuh"

namespace cuconv {

template <typename H, typename T>
__global__ __launch_bounds__(kFilterThreads) void sum_kernels(const H* __restrict__ h,
                                                              KernelSum<T>* __restrict__ sums,
                                                              const index_t taps) {
  const auto tap = [&](index_t i) { return convert<Wide<T>>(h[blockIdx.x * taps + i]); };
  const Wide<T> sum = sum_of_block<Wide<T>>(taps, tap);
  const double norm = sum_of_block<double>(taps, [&](index_t i) { return magnitude(tap(i)); });
  if (threadIdx.x == 0) {
    sums[blockIdx.x].sum = sum;
    sums[blockIdx.x].norm = norm;
  }
}

}  // namespace cuconv
