// Fills panels (panel.cuh) from global memory, with neighbouring threads on neighbouring pieces.
//
// Source  Knows where the elements are. It has
//           term(index)      all that it needs to know of a term, which may be past the last;
//           run(term, row)   a `Run` of that term's elements in kRun rows of the panel;
//           row_stride()     the bytes between those.
#pragma once

#include "common/gemm/panel.cuh"

namespace cuconv {

// What is not `present` is zero.
template <typename E>
struct Run {
  const E* first;
  bool present;
};

// The pieces of one thread: those at first_row() + j * kRowStep and first_term() + i * kTermStep.
template <typename Panel, int kThreads>
struct Portion {
  static constexpr int kDown = Panel::kRows / Panel::kPieceRows;
  static constexpr int kAlong = Panel::kDepth / Panel::kPieceTerms;
  static constexpr int kInALine = 128 / (Panel::kPieceRows * sizeof(typename Panel::Element));
  // The threads that lie side by side in memory, and the sets of those.
  static constexpr int kLanes =
      Panel::kTransposed ? lesser(lesser(kDown, kInALine), kWarp) : lesser(kAlong, kThreads);
  static constexpr int kSets = lesser(kThreads / kLanes, Panel::kTransposed ? kAlong : kDown);

  static constexpr int kRowCount = kDown / (Panel::kTransposed ? kLanes : kSets);
  static constexpr int kTermCount = kAlong / (Panel::kTransposed ? kSets : kLanes);
  static constexpr int kRowStep = Panel::kTransposed ? kLanes * Panel::kPieceRows : 1;
  static constexpr int kTermStep = Panel::kDepth / kTermCount;

  // A small panel leaves some threads out.
  __device__ static bool exists() {
    return kLanes * kSets == kThreads || own_set() < kSets;
  }

  __device__ static unsigned first_row() {
    return Panel::kTransposed ? own_lane() * Panel::kPieceRows : own_set() * kRowCount;
  }

  __device__ static unsigned first_term() {
    return Panel::kTransposed ? own_set() : own_lane() * Panel::kPieceTerms;
  }

  // Where piece (i, j) goes in the panel at `origin`.
  __device__ static unsigned address(unsigned origin, int i, int j) {
    const unsigned first = opaque(origin + Panel::offset(first_row(), first_term()));
    return Panel::shifted(first, j * kRowStep, i * kTermStep);
  }

 private:
  __device__ static unsigned own_lane() {
    return threadIdx.x % kLanes;
  }

  __device__ static unsigned own_set() {
    return threadIdx.x % kThreads / kLanes;
  }
};

template <typename Panel, int kThreads>
struct Stager {
  using E = typename Panel::Element;
  using Own = Portion<Panel, kThreads>;
  using Piece = Vector<E, Panel::kPieceRows * Panel::kPieceTerms>;
  using Pieces = Piece[Own::kTermCount][Own::kRowCount];

  // Starts to fill the panel at `origin` with the terms from `first` on.
  template <typename Source>
  __device__ __forceinline__ static void fetch(unsigned origin, const Source& source,
                                               unsigned first) {
    if (!Own::exists()) {
      return;
    }
    if constexpr (sizeof(Piece) >= 4) {
      for_each_piece(source, first, [&](int i, int j, const Piece* piece, bool present) {
        copy_async_or_zero(shared_at<Piece>(Own::address(origin, i, j)), piece, present);
      });
    } else {  // No asynchronous copy is that small.
      Pieces pieces;
      load(pieces, source, first);
      store(origin, pieces);
    }
  }

  template <typename Source>
  __device__ __forceinline__ static void load(Pieces& pieces, const Source& source,
                                              unsigned first) {
    for_each_piece(source, first, [&](int i, int j, const Piece* piece, bool present) {
      pieces[i][j] = load_or_zero(piece, present);
    });
  }

  __device__ __forceinline__ static void store(unsigned origin, const Pieces& pieces) {
#pragma unroll
    for (int i = 0; i < Own::kTermCount; ++i) {
#pragma unroll
      for (int j = 0; j < Own::kRowCount; ++j) {
        store(origin, i, j, pieces[i][j]);
      }
    }
  }

  __device__ __forceinline__ static void store(unsigned origin, int i, int j, const Piece& piece) {
    if constexpr (sizeof(Piece) == 16) {
      store_shared(Own::address(origin, i, j), piece);
    } else {
      *shared_at<Piece>(Own::address(origin, i, j)) = piece;
    }
  }

 private:
  template <typename Source, typename Visit>
  __device__ __forceinline__ static void for_each_piece(const Source& source, unsigned first,
                                                        const Visit& visit) {
    static_assert(Source::kRun % Panel::kPieceRows == 0, "a piece lies within a run");
    constexpr int kRunPieces = Panel::kTransposed ? 1 : lesser(Source::kRun, Own::kRowCount);
#pragma unroll
    for (int i = 0; i < Own::kTermCount; ++i) {
      const auto term = source.term(first + Own::first_term() + i * Own::kTermStep);
#pragma unroll
      for (int j = 0; j < Own::kRowCount; j += kRunPieces) {
        Run<E> run = source.run(term, Own::first_row() + j * Own::kRowStep);
#pragma unroll
        for (int piece = j; piece < j + kRunPieces; ++piece) {
          visit(i, piece, reinterpret_cast<const Piece*>(run.first), run.present);
          run.first = opaque(add_bytes(run.first, source.row_stride()));
        }
      }
    }
  }
};

}  // namespace cuconv
