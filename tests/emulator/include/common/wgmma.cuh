// Host twins of the wrappers in kernels_cu/common/wgmma.cuh.
#pragma once

#include "common/mma.cuh"

namespace cuconv {

inline void publish_to_warp_groups() {}

inline void open_product_group() {}

inline void close_product_group() {
  emulator::close_product_group();
}

template <int kPending>
inline void wait_for_product_groups() {
  emulator::finish_product_groups(kPending);
}

inline void hold_back(float&) {}

// A slice of one row. As on a card, the swizzle acts on the bits of the address.
template <typename E, int kRowBytes>
UNCHECKED void read_slice(double (&values)[16], unsigned first, unsigned row) {
  for (int cell = 0; cell < 2; ++cell) {
    const unsigned address = first + row * kRowBytes + 16 * cell;
    const unsigned swizzled = address ^ address / 128 * 16 % kRowBytes;
    unpack<E>(values + 8 * cell, *shared_at<const unsigned[4]>(swizzled));
  }
}

// The product is taken as late as it may be, so a stage that is reused too soon gives poison.
template <typename E, int kLeftRowBytes, int kRightRowBytes, int kAcross>
void start_product(float (&sums)[kAcross][4], unsigned left, unsigned right) {
  const auto multiply = [](void* sums, unsigned left, unsigned right) UNCHECKED {
    double rows[2][16], column[16];
    for (int half = 0; half < 2; ++half) {
      const unsigned row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
      read_slice<E, kLeftRowBytes>(rows[half], left, row);
    }
    for (int j = 0; j < 2 * kAcross; ++j) {
      read_slice<E, kRightRowBytes>(column, right, j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2);
      for (int half = 0; half < 2; ++half) {
        double product = 0;
        for (int k = 0; k < 16; ++k) {
          product += rows[half][k] * column[k];
        }
        add_towards_zero(static_cast<float*>(sums)[j / 2 * 4 + 2 * half + j % 2], product);
      }
    }
  };
  emulator::queue_product(multiply, sums, left, right);
}

}  // namespace cuconv
