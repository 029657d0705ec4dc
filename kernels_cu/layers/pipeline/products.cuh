// How a warpgroup multiplies. Each type holds a thread's sums for 64 rows, and has
//
//   add(weights, samples, hold, in_halves)   which adds one tap of one chunk, and ends `hold` once
//                                            it is read;
//   result(factor)                           the finished sums. The factor undoes any scale.
#pragma once

#include "common/product_group.cuh"
#include "common/ring.cuh"
#include "common/split_float.cuh"

namespace cuconv::pipeline {

constexpr int kMmaStepBytes = 32;  // One wgmma instruction reads this much of each row.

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

template <typename E, int kBytesARow, int kFragments, int kPartCount, bool kByTerms = false>
struct ProductsBase {
  using Element = E;
  static constexpr int kRowBytes = kBytesARow;
  static constexpr int kChannels = kRowBytes / sizeof(E);  // A row holds one chunk.
  static constexpr int kAcross = kFragments;
  static constexpr int kParts = kPartCount;
  // Whether the weights of one input channel lie together, as an adjoint's do.
  static constexpr bool kWeightsByTerms = kByTerms;
  static constexpr int kWeightRowBytes = kByTerms ? 128 : kRowBytes;
  using Fragments = float[kAcross][4];

  template <typename Part>
  __device__ static void start(Fragments& accumulators, MatrixDescriptor left,
                               MatrixDescriptor right, bool adding = true) {
#pragma unroll
    for (int byte = 0; byte < kRowBytes; byte += kMmaStepBytes) {
      const int left_byte = kByTerms ? byte / sizeof(E) * kWeightRowBytes : byte;
      start_product<Part, kByTerms>(accumulators, advanced(left, left_byte), advanced(right, byte),
                                    adding || byte > 0);
    }
  }

  Fragments accumulators = {};
};

// float16, bfloat16 and TF32. One step is always under way while the next is started.
template <typename E, int kRowBytes, int kAcross, bool kByTerms>
struct WholeProducts : ProductsBase<E, kRowBytes, kAcross, 1, kByTerms> {
  static constexpr bool kTriesHalves = false;
  Hold held;

  __device__ __forceinline__ void add(Operand weights, Operand samples, Hold hold, bool) {
    open_product_group();
    this->template start<E>(this->accumulators, weights.rows, samples.rows);
    close_product_group();
    wait_for_product_groups<1>();
    held.end();
    held = hold;
  }

  __device__ const auto& result(float) {
    wait_for_product_groups<0>();
    held.end();
    hold_back(this->accumulators);
    return this->accumulators;
  }
};

// float32 at full accuracy, from two parts in TF32, or with kTries in float16 if they fit.
template <int kRowBytes, int kAcross, bool kKeepsCross, bool kTries>
struct SplitProducts : ProductsBase<float, kRowBytes, kAcross, 2> {
  static constexpr bool kTriesHalves = kTries;
  float step[kAcross][4] = {};
  CrossProducts<kAcross, kKeepsCross> cross;

  __device__ __forceinline__ void add(Operand weights, Operand samples, Hold hold, bool in_halves) {
    if (kTries && in_halves) {
      add_parts<Select<kTries, Half, float>>(weights, samples, hold);
    } else {
      add_parts<float>(weights, samples, hold);
    }
  }

  __device__ const auto& result(float factor) {
    cross.finish(this->accumulators);
    if constexpr (kTries) {
#pragma unroll
      for (int i = 0; i < 4 * kAcross; ++i) {
        this->accumulators[i / 4][i % 4] *= factor;
      }
    }
    return this->accumulators;
  }

 private:
  template <typename Part>
  __device__ __forceinline__ void add_parts(Operand weights, Operand samples, Hold hold) {
    const auto start_main = [&](float (&target)[kAcross][4]) {
      this->template start<Part>(target, weights.rows, samples.rows, false);
    };
    const auto start_cross = [&](float (&target)[kAcross][4], bool adding) {
      this->template start<Part>(target, weights.low_rows(), samples.rows, adding);
      this->template start<Part>(target, weights.rows, samples.low_rows());
    };
    cross.add_step(this->accumulators, step, start_main, start_cross, [&] { hold.end(); });
  }
};

}  // namespace cuconv::pipeline
