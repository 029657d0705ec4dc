// Views of the k-steps of each operand in shared memory, as an MMA policy reads them.
//
// A k-step's words come in four pairs, one for each member of a quad. The order of k is free, as
// long as both operands agree on it.
#pragma once

#include "common/gemm/tile.cuh"
#include "common/matrix_descriptor.cuh"
#include "common/mma.cuh"

namespace cuconv {

template <typename W>
using Pair = Vector<W, 2>;

// The right operand, packed beforehand as [k-step][part][column][word]. Split floats have two
// parts.
template <typename W, typename Tile, int kParts = 1>
struct PackedColumns {
  static constexpr int kMmaStepBytes = kParts * Tile::kColumns * kMmaStepWords * sizeof(W);

  const unsigned char* mma_steps;

  __device__ PackedColumns low_parts() const {
    return {mma_steps + kMmaStepBytes / 2};
  }

  // A pair of words of this warp's column `lane_column + offset`, where `offset` is a constant.
  __device__ Pair<W> pair(int mma_step, int lane_column, int offset, int which) const {
    const auto* const first =
        reinterpret_cast<const Pair<W>*>(mma_steps + mma_step * kMmaStepBytes) +
        Tile::warp_column() * 4;
    return (first + which + lane_column * 4)[offset * 4];
  }

  // This lane's words of a fragment for the tensor cores.
  __device__ Pair<W> fragment(int mma_step, int across) const {
    return pair(mma_step, quad(), 8 * across, quad_member());
  }

  // Where a packed vector of 16 bytes goes in shared memory.
  __device__ static unsigned place(unsigned vector) {
    return vector;
  }

  // The k-th element of a column as it was packed, where the m-th pair is words m and m + 4.
  template <typename E>
  __device__ E element(unsigned k, unsigned column) const {
    const unsigned word = k / kWordElements<E>;
    const auto* const pairs = reinterpret_cast<const Pair<Vector<E, kWordElements<E>>>*>(
        mma_steps + word / kMmaStepWords * kMmaStepBytes);
    return pairs[column * 4 + word % 4].items[word / 4 % 2].items[k % kWordElements<E>];
  }
};

// The right operand for warpgroups, which take a k-step's words in order, and its columns as
// `SwizzledRows`.
template <typename Tile>
struct SwizzledColumns {
  static constexpr int kMmaStepBytes = Tile::kColumns * kMmaStepWords * sizeof(unsigned);

  const unsigned char* mma_steps;

  __device__ static unsigned place(unsigned vector) {
    return vector ^ vector / 8 % 2;
  }

  template <typename E>
  __device__ E element(unsigned k, unsigned column) const {
    constexpr unsigned kDepth = kMmaStepWords * kWordElements<E>;
    return reinterpret_cast<const E*>(mma_steps +
                                      k / kDepth * kMmaStepBytes)[column * kDepth + k % kDepth];
  }
};

// Floats for warpgroups, packed beforehand as [k-step][part][column][word] and swizzled. They begin
// on a multiple of 256 bytes.
template <typename Tile>
struct SplitColumns {
  static constexpr int kRowBytes = kMmaStepWords * sizeof(float);
  static constexpr int kPartBytes = Tile::kColumns * kRowBytes;
  static constexpr int kMmaStepBytes = 2 * kPartBytes;

  const unsigned char* mma_steps;

  __device__ SplitColumns from(int mma_step) const {
    return {mma_steps + mma_step * kMmaStepBytes};
  }

  __device__ MatrixDescriptor high(int mma_step) const {
    return advanced(describe_rows<kRowBytes>(shared_address(mma_steps)), mma_step * kMmaStepBytes);
  }

  __device__ MatrixDescriptor low(int mma_step) const {
    return advanced(high(mma_step), kPartBytes);
  }
};

// A left operand's fragment for the tensor cores, from the pairs of this thread's two rows in it.
template <typename W, typename Rows>
__device__ inline void load_fragment_by_pairs(W (&words)[4], const Rows& rows, int mma_step,
                                              int fragment) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Pair<W> both = rows.pair(mma_step, 2 * fragment + half, quad_member());
    words[half] = both.items[0];
    words[half + 2] = both.items[1];
  }
}

// A left operand whose rows each have kMmaSteps k-steps of their own, one row after another. The
// vectors of 16 bytes in a line of the banks are permuted by the line, so that the same vector of
// eight rows lies in eight different banks.
template <typename W, typename Tile, int kMmaSteps>
struct SwizzledRows {
  static constexpr int kRowBytes = kMmaSteps * kMmaStepWords * sizeof(W);
  static constexpr int kBytes = Tile::kRows * kRowBytes;
  static_assert(kRowBytes == 32 || kRowBytes == 64 || kRowBytes == 128, "rows divide the banks");

  unsigned origin;

  // Where a byte of a row lies. Adding a multiple of eight rows changes nothing else.
  __device__ static unsigned offset(unsigned row, unsigned byte) {
    return (row * kRowBytes + byte) ^ (row * kRowBytes / 128 * 16 % kRowBytes);
  }

  __device__ Pair<W> pair(int mma_step, int i, int which) const {
    const auto word = [&](int k) {
      const unsigned first =
          offset(Tile::warp_row() + quad(), (mma_step * kMmaStepWords + k) * sizeof(W));
      return *shared_at<W>(origin + first + 8 * i * kRowBytes);
    };
    return {word(which), word(which + 4)};
  }

  __device__ void load_fragment(W (&words)[4], int mma_step, int fragment) const {
    if constexpr (sizeof(W) == 4) {
      const unsigned first =
          offset(Tile::warp_row() + lane() % 16, lane() / 16 * 16) ^ mma_step * 32;
      load_matrices(words, shared_at<W>(origin + first + 16 * fragment * kRowBytes));
    } else {
      load_fragment_by_pairs(words, *this, mma_step, fragment);
    }
  }
};

// Maps a row to an offset, given the offset that each of its bits adds. That describes any box
// whose sides are powers of two, and the offset of a constant row costs nothing.
template <typename I>
struct RowOffsets {
  static constexpr int kBits = 9;

  I of_bit[kBits];

  template <int kRows>
  __device__ I of(unsigned row) const {
    static_assert(kRows <= 1 << kBits, "the tile has too many rows");
    I offset = 0;
#pragma unroll
    for (int bit = 0; 1 << bit < kRows; ++bit) {
      offset += row >> bit & 1 ? of_bit[bit] : 0;
    }
    return offset;
  }
};

// An implicit left operand. Word k of a row lies at  origin + rows.of(row) + terms[k]  in
// shared memory, so rows may overlap, as the windows of a convolution do.
//
// With kVectorWords == 4, words lie together in vectors of 16 bytes. A k-step is then the two
// vectors at terms[0] and terms[1], and its m-th pair is word m of each.
//
// With kFiller, a large term stands for a word that only fills up the last k-step. It is read from
// the vector at `zeros`, the last of shared memory: a zero weight would not cancel a NaN.
template <typename W, typename Tile, int kVectorWords, bool kFiller>
struct GatheredRows {
  static_assert(kVectorWords == 1 || kVectorWords * sizeof(W) == 16,
                "a vector is a word or 16 bytes");

  const RowOffsets<int>& rows;
  unsigned origin;  // The origin includes the offset of first_row().
  const int* terms;
  unsigned zeros;

  // The first row that this lane addresses.
  __device__ static unsigned first_row() {
    return Tile::warp_row() + (kVectorWords == 1 ? quad() : lane() % 16);
  }

  // A pair of words of this thread's i-th row.
  __device__ Pair<W> pair(int mma_step, int i, int which) const {
    static_assert(kVectorWords == 1, "vectors are read a fragment at a time");
    const Pair<int> both =
        reinterpret_cast<const Pair<int>*>(terms + mma_step * kMmaStepWords)[which];
    return {*find(8 * i, both.items[0]), *find(8 * i, both.items[1])};
  }

  __device__ void load_fragment(W (&words)[4], int mma_step, int fragment) const {
    if constexpr (kVectorWords == 1) {
      load_fragment_by_pairs(words, *this, mma_step, fragment);
    } else {
      load_matrices(words, find(16 * fragment, (terms + mma_step * kMmaStepWords)[lane() / 16]));
    }
  }

  __device__ const W* find(int row, int term) const {
    // Kept apart, the row's offset is the same for all lanes, and the load itself adds it.
    const unsigned address = opaque(origin + term) + rows.template of<Tile::kRows>(row);
    return shared_at<W>(kFiller ? lesser(address, zeros) : address);
  }
};

}  // namespace cuconv
