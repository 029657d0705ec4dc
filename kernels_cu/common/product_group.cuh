// One step of three products of split floats by wgmma, added to float32 sums by CUDA cores.
//
// Tensor cores round towards zero as they add, which over a long sum loses many bits. So the main
// products gather there for one step only. The cross products carry the low parts' factor
// (split_float.cuh), so they cannot gather with those.
#pragma once

#include "common/split_float.cuh"
#include "common/wgmma.cuh"

namespace cuconv {

// With kKept the cross products gather to the end in registers of their own, which they may as they
// are 2^-11 as large. Otherwise they follow the main ones through the same registers in each step.
template <int kAcross, bool kKept, typename Part = float>
class CrossProducts {
 public:
  using Fragments = float[kAcross][4];

  // `start_main(target)` and `start_cross(target, adding)` start the products, and `release()` is
  // called as soon as their operands have been read.
  template <typename Main, typename Cross, typename Release>
  __device__ __forceinline__ void add_step(Fragments& sums, Fragments& products,
                                           const Main& start_main, const Cross& start_cross,
                                           const Release& release) {
    open_product_group();
    start_main(products);
    close_product_group();
    if constexpr (kKept) {
      start_cross(kept, true);
      close_product_group();
    }
    wait_for_product_groups<kKept>();
    add(sums, products, 1);
    if constexpr (!kKept) {
      open_product_group();
      start_cross(products, false);
      close_product_group();
    }
    wait_for_product_groups<0>();
    release();
    if constexpr (!kKept) {
      add(sums, products, kCrossWeight);
    }
  }

  __device__ __forceinline__ void finish(Fragments& sums) {
    if constexpr (kKept) {
      add(sums, kept, kCrossWeight);
    }
  }

 private:
  static constexpr float kCrossWeight = 1 / (kSame<Part, BFloat16> ? kBFloatLowScale : kLowScale);
  float kept[kKept ? kAcross : 1][4] = {};

  // The cross products are always added second, since alone their sum could be flushed to zero.
  __device__ __forceinline__ static void add(Fragments& sums, Fragments& products, float weight) {
    hold_back(products);
#pragma unroll
    for (int i = 0; i < 4 * kAcross; ++i) {
      sums[i / 4][i % 4] += weight * products[i / 4][i % 4];
    }
  }
};

}  // namespace cuconv
