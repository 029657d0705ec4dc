// How a warp group multiplies. Each type holds a thread's sums for 64 rows, and has
//
//   add(weights, samples, hold)   which adds one tap of one chunk, and ends `hold` once it is read;
//   result()                      the finished sums.
#pragma once

#include "common/product_group.cuh"
#include "common/ring.cuh"
#include "common/split_float.cuh"

namespace cuconv::pipeline {

constexpr int kSliceBytes = 32;  // Of each row, in one instruction.

// An operand's rows. Split floats have their low parts `part_pitch` bytes after the high ones.
struct Operand {
  MatrixDescriptor rows;
  unsigned part_pitch;

  __device__ MatrixDescriptor low_rows() const {
    return advanced(rows, part_pitch);
  }
};

// The tickets of the slots that a step is the last to read.
struct Hold {
  unsigned weights = 0;
  unsigned halo = 0;

  __device__ void end() const {
    release(weights);
    release(halo);
  }
};

template <typename E, int kBytesARow, int kFragments, int kPartCount>
struct ProductsBase {
  using Element = E;
  static constexpr int kRowBytes = kBytesARow;
  static constexpr int kChannels = kRowBytes / sizeof(E);  // Of a chunk.
  static constexpr int kAcross = kFragments;
  static constexpr int kParts = kPartCount;
  using Fragments = float[kAcross][4];

  __device__ static void start(Fragments& sums, MatrixDescriptor left, MatrixDescriptor right,
                               bool adding = true) {
#pragma unroll
    for (int byte = 0; byte < kRowBytes; byte += kSliceBytes) {
      start_product<E>(sums, advanced(left, byte), advanced(right, byte), adding || byte > 0);
    }
  }

  Fragments sums = {};
};

// float16, bfloat16 and TF32. One step is always under way while the next is started.
template <typename E, int kRowBytes, int kAcross>
struct WholeProducts : ProductsBase<E, kRowBytes, kAcross, 1> {
  Hold held;

  __device__ __forceinline__ void add(Operand weights, Operand samples, Hold hold) {
    open_product_group();
    this->start(this->sums, weights.rows, samples.rows);
    close_product_group();
    wait_for_product_groups<1>();
    held.end();
    held = hold;
  }

  __device__ const auto& result() {
    wait_for_product_groups<0>();
    held.end();
    hold_back(this->sums);
    return this->sums;
  }
};

// float32 at full accuracy, from the parts of sample_box.cuh. The cross products are scaled, so
// they are added apart.
template <int kRowBytes, int kAcross>
struct SplitProducts : ProductsBase<float, kRowBytes, kAcross, 2> {
  float step[kAcross][4] = {};

  __device__ __forceinline__ void add(Operand weights, Operand samples, Hold hold) {
    const auto start_cross_products = [&] {
      this->start(step, weights.low_rows(), samples.rows, false);
      this->start(step, weights.rows, samples.low_rows());
    };
    const auto start_main_product = [&] { this->start(step, weights.rows, samples.rows, false); };
    add_product_group(this->sums, step, 1 / kLowScale, start_cross_products, [] {});
    add_product_group(this->sums, step, 1, start_main_product, [&] { hold.end(); });
  }

  __device__ const auto& result() const {
    return this->sums;
  }
};

}  // namespace cuconv::pipeline
