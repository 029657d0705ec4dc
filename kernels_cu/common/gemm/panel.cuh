// One step of one operand of a weight-gradient GEMM (wgrad_gemm.cuh) in shared memory, and its
// views.
//
// A panel has kRows rows of kDepth terms; the right operand's rows are the result's columns. It is
// filled in *pieces*, which lie together in global memory too. Each kind of panel has
//
//   offset(row, term)               where an element lies;
//   shifted(address, rows, terms)   the element so much further on. The counts have no set bit in
//                                   common with the first element's, and constant ones cost little.
#pragma once

#include "common/gemm/operands.cuh"
#include "common/matrix_descriptor.cuh"

namespace cuconv {

constexpr int kPanelAlignment = 1024;

// A row's terms lie together, swizzled as warpgroups need them. It suits channels-first arrays.
template <typename E, int kRowCount, int kPieceLength = 1>
struct RowPanel {
  using Element = E;
  static constexpr int kRowBytes = 128;
  static constexpr int kRows = kRowCount;
  static constexpr int kDepth = kRowBytes / sizeof(E);
  static constexpr int kPieceRows = 1;
  static constexpr int kPieceTerms = kPieceLength;
  static constexpr int kBytes = kRows * kRowBytes;
  static constexpr bool kTransposed = false;
  static constexpr bool kHasMatrices = sizeof(E) <= 4;

  __device__ static unsigned offset(unsigned row, unsigned term) {
    return swizzled<kRowBytes>(row * kRowBytes + term * sizeof(E));
  }

  __device__ static unsigned shifted(unsigned address, unsigned rows, unsigned terms) {
    return (address ^ offset(rows % 8, terms)) + rows / 8 * 8 * kRowBytes;
  }
};

// A term's rows lie together. It suits channels-last arrays.
template <typename E, int kRowCount, int kPieceLength, int kTermCount = RowPanel<E, 8>::kDepth>
struct TermPanel {
  using Element = E;
  static constexpr int kRows = kRowCount;
  static constexpr int kDepth = kTermCount;
  static constexpr int kPieceRows = kPieceLength;
  static constexpr int kPieceTerms = 1;
  // An odd multiple of what a fragment reads of one term keeps its terms on different banks.
  static constexpr int kPitch = kRows * sizeof(E) | (sizeof(E) == 2 ? 16 : 32);
  static constexpr int kBytes = round_up(kDepth * kPitch, kPanelAlignment);
  static constexpr bool kTransposed = true;
  static constexpr bool kHasMatrices = sizeof(E) == 2;

  __device__ static unsigned offset(unsigned row, unsigned term) {
    return term * kPitch + row * sizeof(E);
  }

  __device__ static unsigned shifted(unsigned address, unsigned rows, unsigned terms) {
    return address + offset(rows, terms);
  }
};

// Reads a panel from `first_row` on, which is a multiple of eight.
template <typename Panel>
struct PanelReader {
  using E = typename Panel::Element;
  using W = Word<E>;
  static constexpr int kMmaStepTerms = kMmaStepWords * kWordElements<E>;

  unsigned origin;
  unsigned first_row;

  // Words `which` and `which + 4` of a k-step of row `lane_row + rows`.
  __device__ Pair<W> words(int mma_step, unsigned lane_row, int rows, int which) const {
    const unsigned own = origin + Panel::offset(first_row + lane_row, which * kWordElements<E>);
    Pair<Vector<E, kWordElements<E>>> both;
#pragma unroll
    for (int i = 0; i < 2 * kWordElements<E>; ++i) {
      const int half = i / kWordElements<E>;
      const int terms = mma_step * kMmaStepTerms + half * kMmaStepTerms / 2 + i % kWordElements<E>;
      both.items[half].items[i % kWordElements<E>] =
          *shared_at<E>(Panel::shifted(own, rows, terms));
    }
    Pair<W> pair;
    memcpy(&pair, &both, sizeof(pair));
    return pair;
  }

  // A k-step of 4 * kCount rows from `rows` on, as the tensor cores take it.
  template <int kCount>
  __device__ void matrices(W (&words)[kCount], int mma_step, int rows) const {
    const unsigned matrix = lane() / 8 % kCount;
    const unsigned row = first_row + matrix % (kCount / 2) * 8;
    const unsigned term = matrix / (kCount / 2) * (kMmaStepTerms / 2);
    const unsigned line = lane() % 8;
    const unsigned own =
        Panel::kTransposed ? Panel::offset(row, term + line) : Panel::offset(row + line, term);
    const unsigned address = Panel::shifted(origin + own, rows, mma_step * kMmaStepTerms);
    load_matrices<Panel::kTransposed>(words, shared_at<W>(address));
  }
};

template <typename Panel, typename Tile>
struct PanelRows : PanelReader<Panel> {
  using W = Word<typename Panel::Element>;

  __device__ explicit PanelRows(unsigned origin) : PanelReader<Panel>{origin, Tile::warp_row()} {}

  __device__ Pair<W> pair(int mma_step, int i, int which) const {
    return this->words(mma_step, quad(), 8 * i, which);
  }

  __device__ void load_fragment(W (&words)[4], int mma_step, int fragment) const {
    if constexpr (Panel::kHasMatrices) {
      this->matrices(words, mma_step, 16 * fragment);
    } else {
      load_fragment_by_pairs(words, *this, mma_step, fragment);
    }
  }
};

// With kTf32 this view rounds the words, since no kernel has packed them.
template <typename Panel, typename Tile, bool kTf32>
struct PanelColumns : PanelReader<Panel> {
  using W = Word<typename Panel::Element>;

  __device__ explicit PanelColumns(unsigned origin)
      : PanelReader<Panel>{origin, Tile::warp_column()} {}

  __device__ Pair<W> pair(int mma_step, int lane_column, int offset, int which) const {
    return this->words(mma_step, lane_column + offset % 8, offset / 8 * 8, which);
  }

  __device__ Pair<W> fragment(int mma_step, int across) const {
    Pair<W> both;
    if constexpr (Panel::kHasMatrices) {
      this->matrices(both.items, mma_step, 8 * across);
    } else {
      both = pair(mma_step, quad(), 8 * across, quad_member());
    }
    if constexpr (kTf32) {
      both = {round_to_tf32(both.items[0]), round_to_tf32(both.items[1])};
    }
    return both;
  }
};

}  // namespace cuconv
