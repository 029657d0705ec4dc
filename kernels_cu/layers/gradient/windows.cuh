// An operand of a layer's weight gradient, as a source for common/gemm/stager.cuh.
//
// A term is an output position, and a row is a tap and then a channel. The element is the sample of
// that channel under that tap, or zero in the padding. The output's gradient is the case of one
// tap.
#pragma once

#include "common/boundary.cuh"
#include "common/gemm/wgrad_gemm.cuh"

namespace cuconv {

// cuconv/_layers/algorithms/gradient_gemm.py fills these. Strides count bytes.
struct WindowAxis {
  index_t stride;
  Divisor positions;
  Divisor taps;
  int samples;
  int step;
  int dilation;
  int origin;
};

template <int kRank>
struct WindowLayout {
  WindowAxis axes[kRank];
  index_t channel_stride;
  index_t item_stride;
  Divisor channels;
  unsigned rows;
  unsigned terms;
};

// Only the last kPadded axes reach into padding. kRunLength divides the channels.
template <typename OwnPanel, int kRank, int kPadded, int kRunLength>
class Windows {
 public:
  using Panel = OwnPanel;
  using E = typename Panel::Element;
  using Layout = WindowLayout<kRank>;
  static constexpr int kRun = kRunLength;

  // How far a position, or a tap, moves the sample.
  struct alignas(16) Move {
    index_t bytes;
    int along[greater(kPadded, 1)];
  };

  struct Term {
    Move move;
    bool present;
  };

  static constexpr int kTableBytes = Panel::kRows / kRun * sizeof(Move);

  __device__ Windows(const E* array, const Layout& layout, unsigned item, unsigned first_row,
                     unsigned char* table)
      : array_(add_strides(array, item, layout.item_stride)),
        layout_(layout),
        first_row_(first_row),
        table_(reinterpret_cast<Move*>(table)) {}

  // The block's threads call this, and then meet at a barrier.
  template <int kThreads>
  __device__ void fill_table() const {
    for (unsigned run = threadIdx.x; run < Panel::kRows / kRun; run += kThreads) {
      unsigned tap = first_row_ + run * kRun;
      Move move{layout_.channels.peel(tap) * layout_.channel_stride};
#pragma unroll
      for (int a = kRank - 1; a >= 0; --a) {
        const WindowAxis& axis = layout_.axes[a];
        add(move, a, axis.origin + static_cast<int>(axis.taps.peel(tap)) * axis.dilation);
      }
      table_[run] = move;
    }
  }

  __device__ Term term(unsigned index) const {
    Term term{{}, index < layout_.terms};
#pragma unroll
    for (int a = kRank - 1; a >= 0; --a) {
      const WindowAxis& axis = layout_.axes[a];
      add(term.move, a, (a > 0 ? axis.positions.peel(index) : index) * axis.step);
    }
    return term;
  }

  __device__ Run<E> run(const Term& term, unsigned row) const {
    const Move tap = table_[row / kRun];
    bool present = term.present && first_row_ + row < layout_.rows;
#pragma unroll
    for (int a = 0; a < kPadded; ++a) {
      int sample = term.move.along[a] + tap.along[a];
      present &= find_source<Boundary::kZero>(sample, layout_.axes[kRank - kPadded + a].samples);
    }
    return {add_bytes(array_, term.move.bytes + tap.bytes + row % kRun * row_stride()), present};
  }

  __device__ index_t row_stride() const {
    return layout_.channel_stride;
  }

 private:
  __device__ void add(Move& move, int a, int samples) const {
    move.bytes += samples * layout_.axes[a].stride;
    if (a >= kRank - kPadded) {
      move.along[a - (kRank - kPadded)] = samples;
    }
  }

  const E* const array_;
  const Layout& layout_;
  const unsigned first_row_;
  Move* const table_;
};

}  // namespace cuconv
