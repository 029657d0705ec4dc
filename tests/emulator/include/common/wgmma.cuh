// Host twins of the wrappers in kernels_cu/common/wgmma.cuh.
#pragma once

#include "common/matrix_descriptor.cuh"
#include "common/mma.cuh"

namespace cuconv {

inline void publish_to_warpgroups() {}

inline void open_product_group() {}

inline void close_product_group() {
  emulator::close_product_group();
}

template <int kPending>
inline void wait_for_product_groups() {
  emulator::finish_product_groups(kPending);
}

template <int kAcross>
inline void hold_back(float (&)[kAcross][4]) {}

template <int kThreads>
inline void sync_some_threads(unsigned barrier) {
  emulator::numbered_barrier(barrier, kThreads);
}

template <int kCount>
inline void give_up_registers() {}

template <int kCount>
inline void take_registers() {}

inline unsigned row_bytes(MatrixDescriptor rows) {
  return 256 >> (rows >> 62);
}

// Before the swizzle.
inline unsigned row_address(MatrixDescriptor rows, unsigned row) {
  const unsigned set_pitch = (rows >> 32) % (1 << 14) * 16;
  return rows % (1 << 14) * 16 + row / 8 * set_pitch + row % 8 * row_bytes(rows);
}

// A k-step of one row.
template <typename E, bool kByTerms>
UNCHECKED void read_mma_step(double* values, MatrixDescriptor rows, unsigned row) {
  if constexpr (kByTerms) {
    const unsigned width = row_bytes(rows), box_pitch = (rows >> 16) % (1 << 14) * 16;
    for (int term = 0; term < 16; ++term) {
      const unsigned address =
          row_address(rows, term) + 2 * row / width * box_pitch + 2 * row % width;
      values[term] = convert<float>(*shared_at<const E>(emulator::swizzled(address, width)));
    }
  } else {
    for (int vector = 0; vector < 2; ++vector) {
      const unsigned address = row_address(rows, row) + 16 * vector;
      unpack<E>(values + 16 / sizeof(E) * vector,
                *shared_at<const unsigned[4]>(emulator::swizzled(address, row_bytes(rows))));
    }
  }
}

// The product is taken as late as it may be, so a stage that is reused too soon gives poison.
template <typename E, int kAcross, bool kLeftByTerms = false, bool kRightByTerms = false>
void queue(emulator::Product product) {
  emulator::check_shared(row_address(product.right, kRightByTerms ? 15 : 8 * kAcross - 1), 32);
  product.multiply = [](const emulator::Product& queued) UNCHECKED {
    constexpr int kDepth = 32 / sizeof(E);
    double rows[2][kDepth], column[kDepth];
    for (int half = 0; half < 2; ++half) {
      const unsigned row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
      if (queued.left) {
        read_mma_step<E, kLeftByTerms>(rows[half], queued.left, row);
      } else {
        unpack<E>(rows[half], queued.rows[half]);
      }
    }
    for (int j = 0; j < 2 * kAcross; ++j) {
      read_mma_step<E, kRightByTerms>(column, queued.right,
                                      j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2);
      for (int half = 0; half < 2; ++half) {
        double product = 0;
        for (int k = 0; k < kDepth; ++k) {
          product += rows[half][k] * column[k];
        }
        float& sum = queued.sums[j / 2 * 4 + 2 * half + j % 2];
        sum = queued.adding ? sum : 0;
        add_towards_zero(sum, product);
      }
    }
  };
  emulator::queue_product(product);
}

template <typename E, bool kLeftByTerms = false, bool kRightByTerms = false, int kAcross>
void start_product(float (&sums)[kAcross][4], MatrixDescriptor left, MatrixDescriptor right,
                   unsigned adding = true) {
  queue<E, kAcross, kLeftByTerms, kRightByTerms>({nullptr, sums[0], left, right, adding != 0});
}

template <int kAcross>
void start_product_of_words(float (&sums)[kAcross][4], const unsigned (&left)[4],
                            MatrixDescriptor right, unsigned adding = true) {
  emulator::Product product{nullptr, sums[0], 0, right, adding != 0};
  for (int i = 0; i < 16; ++i) {
    const int member = threadIdx.x / 4 * 4 + i % 4;
    product.rows[i / 4 % 2][i / 8 * 4 + i % 4] = __shfl_sync(~0u, left[i / 4], member);
  }
  queue<float, kAcross>(product);
}

}  // namespace cuconv
