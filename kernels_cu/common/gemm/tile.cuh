// How a block's part of the product  sums[row][column] = sum_k left[row][k] * right[k][column]
// is shared among its threads. cuconv/_primitives/gemm.py chooses it.
//
// Word      The unit of k: one element, or as many narrow ones as fill 32 bits.
// K-step    Eight words of k, which is the depth of one MMA instruction. Code says `mma_step`.
// Fragment  16 rows by 8 columns of sums. One tensor-core instruction adds a k-step to it.
// Quad      Four neighbouring lanes. Member m of quad q holds columns 2m and 2m + 1 of rows q and
//           q + 8 of each fragment, on CUDA cores too, so that one epilogue serves all.
#pragma once

#include "common/vector.cuh"
#include "common/warp.cuh"

namespace cuconv {

constexpr int kMmaStepWords = 8;

template <typename E>
using Word = Select<sizeof(E) <= 4, unsigned, E>;

template <typename E>
constexpr int kWordElements = sizeof(Word<E>) / sizeof(E);

__device__ inline unsigned quad() {
  return lane() / 4;
}

__device__ inline unsigned quad_member() {
  return threadIdx.x % 4;
}

// kWarpsDown x kWarpsAcross warps, each with kDown x kAcross fragments.
template <int kWarpsDown, int kWarpsAcross, int kFragmentsDown, int kFragmentsAcross>
struct GemmTile {
  static constexpr int kDown = kFragmentsDown;
  static constexpr int kAcross = kFragmentsAcross;
  static constexpr int kThreads = 32 * kWarpsDown * kWarpsAcross;
  static constexpr int kRows = kWarpsDown * kDown * 16;
  static constexpr int kColumns = kWarpsAcross * kAcross * 8;

  // This warp's first row and column.
  __device__ static unsigned warp_row() {
    return threadIdx.x / 32 % kWarpsDown * (kDown * 16);
  }

  __device__ static unsigned warp_column() {
    return threadIdx.x / (32 * kWarpsDown) % kWarpsAcross * (kAcross * 8);
  }
};

// One thread's accumulators. Its i-th row is warp_row() + quad() + 8 * i.
template <typename T, typename Tile>
struct Accumulators {
  static constexpr int kRows = 2 * Tile::kDown;
  static constexpr int kColumns = 2 * Tile::kAcross;

  T fragments[Tile::kDown][Tile::kAcross][4] = {};

  __device__ T& at(int i, int j) {
    return fragments[i / 2][j / 2][i % 2 * 2 + j % 2];
  }

  __device__ T at(int i, int j) const {
    return fragments[i / 2][j / 2][i % 2 * 2 + j % 2];
  }
};

// The column of the result that a quad member's j-th column of sums stands for. The right operand
// is packed in this order, which gives a thread runs of kRun neighbours to store as vectors.
template <int kRun>
__device__ constexpr int result_column(int member, int j) {
  return (j / kRun * 4 + member) * kRun + j % kRun;
}

}  // namespace cuconv
