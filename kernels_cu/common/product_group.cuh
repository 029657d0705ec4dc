// One group of wgmma products, added to float32 sums by CUDA cores.
//
// Tensor cores round towards zero as they add, which over a long sum loses many bits. So for 3xTF32
// they gather one step only. Another warpgroup keeps them busy while this one adds.
#pragma once

#include "common/wgmma.cuh"

namespace cuconv {

// sums += weight * products, where `start()` starts the products and overwrites their earlier
// values. `release()` is called as soon as their operands have been read.
template <int kAcross, typename Start, typename Release>
__device__ __forceinline__ void add_product_group(float (&accumulators)[kAcross][4],
                                                  float (&products)[kAcross][4], float weight,
                                                  const Start& start, const Release& release) {
  open_product_group();
  start();
  close_product_group();
  wait_for_product_groups<0>();
  release();
  hold_back(products);
#pragma unroll
  for (int i = 0; i < 4 * kAcross; ++i) {
    accumulators[i / 4][i % 4] += weight * products[i / 4][i % 4];
  }
}

}  // namespace cuconv
