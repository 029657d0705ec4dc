// The inner loop of the tiled direct kernels: a patch of taps applied to a thread's outputs.
//
// A patch has a size known at compile time, so its taps, a sliding window of samples and the sums
// all live in registers, and nearly every instruction is a multiply-add. A filter of any size is
// covered by whole patches and one narrower patch, its tail. Taps are never padded with zeros,
// which would spread a NaN.
#pragma once

#include "common/vector.cuh"
#include "signal/geometry.cuh"

namespace cuconv {

// Puts one sample into shared memory. It has arrived after wait_for_copies().
template <typename T, typename X>
__device__ inline void stage(T* slot, const X* sample) {
  if constexpr (kSame<T, X>) {
    copy_async(slot, sample);
  } else {
    *slot = convert<T>(*sample);
  }
}

// sums[r][c] += sum_{i < kTapRows, j < kTapCols} taps[i][j] * samples[r + i][kLead + c + j].
template <int kTapRows, int kTapCols, int kPitch, int kTapPitch, int kLead, typename T, typename W,
          int kRows, int kCols>
__device__ __forceinline__ void apply_patch(T (&sums)[kRows][kCols], const T* samples,
                                            const W* taps) {
  W patch[kTapRows][kTapCols];
#pragma unroll
  for (int row = 0; row < kTapRows; ++row) {
    load_vectors(patch[row], taps + row * kTapPitch);
  }
#pragma unroll
  for (int row = 0; row < kRows + kTapRows - 1; ++row) {
    T window[kLead + kCols + kTapCols - 1];
    load_vectors(window, samples + row * kPitch);
#pragma unroll
    for (int j = 0; j < kTapCols; ++j) {
#pragma unroll
      for (int i = 0; i < kTapRows; ++i) {
        if (row - i >= 0 && row - i < kRows) {
#pragma unroll
          for (int col = 0; col < kCols; ++col) {
            sums[row - i][col] =
                multiply_add(patch[i][j], window[kLead + col + j], sums[row - i][col]);
          }
        }
      }
    }
  }
}

// Applies kTapRows rows of `count` taps, where count % kPatchCols is 0 or kTailCols.
template <int kTapRows, int kPatchCols, int kTailCols, int kPitch, int kTapPitch, int kLead,
          typename T, typename W, int kRows, int kCols>
__device__ __forceinline__ void apply_patches(T (&sums)[kRows][kCols], const T* samples,
                                              const W* taps, int count) {
  int col = 0;
#pragma unroll 1
  for (; col + kPatchCols <= count; col += kPatchCols) {
    apply_patch<kTapRows, kPatchCols, kPitch, kTapPitch, kLead>(sums, samples + col, taps + col);
  }
  if constexpr (kTailCols > 0) {
    if (col < count) {
      apply_patch<kTapRows, kTailCols, kPitch, kTapPitch, kLead>(sums, samples + col, taps + col);
    }
  }
}

// Adds one segment's sums to the totals and clears them. Short chains of additions keep the
// rounding error of a long filter down.
template <typename T, int kRows, int kCols>
__device__ __forceinline__ void flush_sums(T (&totals)[kRows][kCols], T (&sums)[kRows][kCols]) {
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
#pragma unroll
    for (int col = 0; col < kCols; ++col) {
      totals[row][col] = totals[row][col] + sums[row][col];
      sums[row][col] = T{};
    }
  }
}

// Stores neighbouring sums as outputs, to a `y` that is aligned to kVectorLength<T> elements.
template <typename Y, typename T, int kCount, int kRank>
__device__ inline void store_outputs(Y* y, const T (&sums)[kCount],
                                     const Geometry<kRank>& geometry) {
  using Outputs = Vector<Y, kVectorLength<T>>;
#pragma unroll
  for (int first = 0; first < kCount; first += kVectorLength<T>) {
    Outputs outputs;
#pragma unroll
    for (int i = 0; i < kVectorLength<T>; ++i) {
      outputs.items[i] = geometry.template output<Y>(sums[first + i]);
    }
    store_whole(reinterpret_cast<Outputs*>(y + first), outputs);
  }
}

}  // namespace cuconv
