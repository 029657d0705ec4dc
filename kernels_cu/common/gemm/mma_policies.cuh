// The MMA policies. Each holds a thread's accumulators, and has
//
//   Left, Right, Sum, Tile         the operands' elements, the type of the sums, and their tile;
//   add<n>(rows, columns, first)   which adds n k-steps of products, from views as in operands.cuh;
//   kBatch                         the n at which it is fastest;
//   kWarpgroups                    whether tensor cores read shared memory themselves;
//   kAsync                         whether `add` may go on reading until the next has been called;
//   kTf32                          whether the right operand must come rounded to TF32;
//   kRightParts                    into how many parts it must come split;
//   result()                       the finished sums.
#pragma once

#include "common/gemm/operands.cuh"
#include "common/product_group.cuh"
#include "common/split_float.cuh"

namespace cuconv {

template <typename L, typename R, typename T, typename SumTile>
struct PolicyBase {
  using Left = L;
  using Right = R;
  using Sum = T;
  using Tile = SumTile;

  static constexpr bool kWarpgroups = false;
  static constexpr bool kAsync = false;
  static constexpr bool kTf32 = false;
  static constexpr int kRightParts = 1;

  Accumulators<T, Tile> accumulators;

  __device__ const Accumulators<T, Tile>& result() const {
    return accumulators;
  }
};

// This policy multiplies any type on any GPU, with scalar multiply-adds.
template <typename L, typename R, typename T, typename Tile>
struct CudaCores : PolicyBase<L, R, T, Tile> {
  static constexpr int kBatch = 1;

  template <int kMmaSteps, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int mma_step) {
    static_assert(kMmaSteps == 1, "a pair of words already fills the instruction cache");
    constexpr int kColumns = Accumulators<T, Tile>::kColumns;
#pragma unroll 1
    for (int which = 0; which < 4; ++which) {
      Pair<Word<R>> right[kColumns];
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        right[j] = columns.pair(mma_step, 2 * quad_member(), j / 2 * 8 + j % 2, which);
      }
#pragma unroll
      for (int i = 0; i < Accumulators<T, Tile>::kRows; ++i) {
        const Pair<Word<L>> left = rows.pair(mma_step, i, which);
#pragma unroll
        for (int k = 0; k < 2 * kWordElements<L>; ++k) {
#pragma unroll
          for (int j = 0; j < kColumns; ++j) {
            T& sum = this->accumulators.at(i, j);
            sum = multiply_add(element<L>(left, k), element<R>(right[j], k), sum);
          }
        }
      }
    }
  }

  template <typename E>
  __device__ static T element(const Pair<Word<E>>& pair, int k) {
    return convert<T>(reinterpret_cast<const E*>(&pair)[k]);
  }
};

// float32 without tensor cores. Each addition's error goes with the size of its sum, so products
// gather in sums that stay small, and those pass into the totals every few k-steps.
template <typename L, typename R, typename T, typename Tile>
struct TwoLevelSums : CudaCores<L, R, T, Tile> {
  static constexpr unsigned kMmaStepsGathered = 8;

  Accumulators<T, Tile> totals;
  unsigned mma_steps = 0;

  template <int kMmaSteps, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int mma_step) {
    CudaCores<L, R, T, Tile>::template add<kMmaSteps>(rows, columns, mma_step);
    if (++mma_steps % kMmaStepsGathered == 0) {
      totals = result();
      this->accumulators = {};
    }
  }

  __device__ Accumulators<T, Tile> result() const {
    Accumulators<T, Tile> total;
#pragma unroll
    for (int i = 0; i < total.kRows; ++i) {
#pragma unroll
      for (int j = 0; j < total.kColumns; ++j) {
        total.at(i, j) = totals.at(i, j) + this->accumulators.at(i, j);
      }
    }
    return total;
  }
};

// float16, bfloat16, float64 and 8-bit integers as they are, and float32 as TF32. It rounds the
// left operand to that.
template <typename L, typename R, typename T, typename Tile>
struct TensorCores : PolicyBase<L, R, T, Tile> {
  static constexpr int kBatch = 2;
  static constexpr bool kTf32 = kSame<L, float>;

  template <int kMmaSteps, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
#pragma unroll
    for (int mma_step = first; mma_step < first + kMmaSteps; ++mma_step) {
      Pair<Word<R>> right[Tile::kAcross];
#pragma unroll
      for (int across = 0; across < Tile::kAcross; ++across) {
        right[across] = columns.fragment(mma_step, across);
      }
#pragma unroll
      for (int down = 0; down < Tile::kDown; ++down) {
        Word<L> left[4];
        rows.load_fragment(left, mma_step, down);
        if constexpr (kTf32) {
#pragma unroll
          for (unsigned& word : left) {
            word = round_to_tf32(word);
          }
        }
#pragma unroll
        for (int across = 0; across < Tile::kAcross; ++across) {
          mma<L, R>(this->accumulators.fragments[down][across], left, right[across].items);
        }
      }
    }
  }
};

// float16 and bfloat16 on Hopper, read by the tensor cores themselves from `SwizzledRows` and
// `SwizzledColumns`. All warps must add every step.
template <typename L, typename R, typename T, typename Tile>
struct Warpgroups : PolicyBase<L, R, T, Tile> {
  static_assert(Tile::kRows == Tile::kThreads / 2 && Tile::kRows % 64 == 0,
                "each of a group's four warps has 16 rows of all the columns");
  static constexpr int kBatch = 4;
  static constexpr bool kWarpgroups = true;
  static constexpr bool kAsync = true;

  template <int kMmaSteps, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
    constexpr int kMmaStepRowBytes = kMmaStepWords * sizeof(unsigned);
    const unsigned left = rows.origin + Tile::warp_row() / 64 * 64 * Rows::kRowBytes;
    open_product_group();
#pragma unroll
    for (int mma_step = first; mma_step < first + kMmaSteps; ++mma_step) {
      const unsigned right = shared_address(columns.mma_steps) + mma_step * Columns::kMmaStepBytes;
      start_product<L>(this->accumulators.fragments[0],
                       describe_rows<Rows::kRowBytes>(left + mma_step * kMmaStepRowBytes),
                       describe_rows<kMmaStepRowBytes>(right));
    }
    close_product_group();
    wait_for_product_groups<1>();
  }

  __device__ const Accumulators<T, Tile>& result() {
    wait_for_product_groups<0>();
    hold_back(this->accumulators.fragments[0]);
    return this->accumulators;
  }
};

template <int kCount>
struct Tf32Parts {
  unsigned high[kCount];
  unsigned low[kCount];

  // Without kAnyValue it is faster, but an infinity gets a low part of NaN.
  template <bool kAnyValue>
  __device__ void split(const unsigned (&words)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      float parts[2];
      (kAnyValue ? split_float : split_finite)(__uint_as_float(words[i]), parts[0], parts[1]);
      high[i] = __float_as_uint(parts[0]);
      low[i] = __float_as_uint(parts[1]);
    }
  }
};

// float32 at full accuracy, as 3xTF32 of high and low parts.
//
// Tensor cores round towards zero as they add, which over a long sum loses many bits. So the
// products of high parts gather there for one batch only, and an ordinary addition takes them into
// the sum. The two cross products are 2^-11 as large, and may gather to the end, in sums of their
// own. With kPresplit the right operand comes as its parts, which spares every warp that work.
template <typename L, typename R, typename T, typename Tile, int kMmaStepsABatch, bool kPresplit>
struct SplitTf32 : PolicyBase<L, R, T, Tile> {
  static_assert(kSame<L, float> && kSame<R, float> && kSame<T, float>, "only float32 is split");
  static constexpr int kBatch = kMmaStepsABatch;
  static constexpr int kRightParts = 1 + kPresplit;

  Accumulators<float, Tile> corrections;

  template <int kMmaSteps, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
    Tf32Parts<4> left[Tile::kDown][kMmaSteps];
#pragma unroll
    for (int mma_step = 0; mma_step < kMmaSteps; ++mma_step) {
#pragma unroll
      for (int down = 0; down < Tile::kDown; ++down) {
        unsigned words[4];
        rows.load_fragment(words, first + mma_step, down);
        left[down][mma_step].template split<false>(words);
      }
    }
#pragma unroll
    for (int across = 0; across < Tile::kAcross; ++across) {
      float products[Tile::kDown][4] = {};
#pragma unroll
      for (int mma_step = 0; mma_step < kMmaSteps; ++mma_step) {
        const Tf32Parts<2> right = right_parts(columns, first + mma_step, across);
#pragma unroll
        for (int down = 0; down < Tile::kDown; ++down) {
          auto& correction = corrections.fragments[down][across];
          mma<float, float>(correction, left[down][mma_step].low, right.high);
          mma<float, float>(products[down], left[down][mma_step].high, right.high);
          mma<float, float>(correction, left[down][mma_step].high, right.low);
        }
      }
#pragma unroll
      for (int i = 0; i < 4 * Tile::kDown; ++i) {
        this->accumulators.fragments[i / 4][across][i % 4] += products[i / 4][i % 4];
      }
    }
  }

  template <typename Columns>
  __device__ __forceinline__ static Tf32Parts<2> right_parts(const Columns& columns, int mma_step,
                                                             int across) {
    const Pair<unsigned> first = columns.fragment(mma_step, across);
    Tf32Parts<2> parts;
    if constexpr (kPresplit) {
      const Pair<unsigned> low = columns.low_parts().fragment(mma_step, across);
      parts = {{first.items[0], first.items[1]}, {low.items[0], low.items[1]}};
    } else {
      parts.split<false>(first.items);
    }
    return parts;
  }

  // The low part of an infinity is NaN. A sum that is not finite is right without its correction.
  __device__ Accumulators<float, Tile> result() const {
    Accumulators<float, Tile> total;
#pragma unroll
    for (int i = 0; i < total.kRows; ++i) {
#pragma unroll
      for (int j = 0; j < total.kColumns; ++j) {
        const float sum = this->accumulators.at(i, j);
        total.at(i, j) = is_finite(sum) ? sum + corrections.at(i, j) / kLowScale : sum;
      }
    }
    return total;
  }
};

// Adds 3xTF32 products whose left operand is in registers. `right(mma_step, is_low)` describes the
// other.
template <typename Cross, int kAcross, int kMmaSteps, typename Right, typename Release>
__device__ __forceinline__ void add_split_products(Cross& cross, float (&accumulators)[kAcross][4],
                                                   float (&products)[kAcross][4],
                                                   const Tf32Parts<4> (&left)[kMmaSteps],
                                                   const Right& right, const Release& release) {
  const auto start_main = [&](float (&target)[kAcross][4]) {
#pragma unroll
    for (int mma_step = 0; mma_step < kMmaSteps; ++mma_step) {
      start_product_of_words(target, left[mma_step].high, right(mma_step, false), mma_step > 0);
    }
  };
  const auto start_cross = [&](float (&target)[kAcross][4], bool adding) {
#pragma unroll
    for (int mma_step = 0; mma_step < kMmaSteps; ++mma_step) {
      start_product_of_words(target, left[mma_step].low, right(mma_step, false),
                             adding || mma_step > 0);
      start_product_of_words(target, left[mma_step].high, right(mma_step, true));
    }
  };
  cross.add_step(accumulators, products, start_main, start_cross, release);
}

// 3xTF32 by Hopper's warpgroups, which take the left operand from registers, and so from any
// layout. The right one is `SplitColumns`. While one warpgroup splits or adds, others keep the
// tensor cores busy.
template <typename L, typename R, typename T, typename Tile, int kMmaStepsABatch, bool kKeepsCross>
struct SplitWarpgroups : PolicyBase<L, R, T, Tile> {
  static_assert(kSame<L, float> && kSame<R, float> && kSame<T, float>, "only float32 is split");
  static_assert(Tile::kColumns == 8 * Tile::kAcross, "each warp has all the columns");
  static constexpr int kBatch = kMmaStepsABatch;
  static constexpr bool kWarpgroups = true;
  static constexpr int kRightParts = 2;

  float products[Tile::kAcross][4] = {};
  CrossProducts<Tile::kAcross, kKeepsCross> cross[Tile::kDown];

  template <int kMmaSteps, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
#pragma unroll
    for (int down = 0; down < Tile::kDown; ++down) {
      Tf32Parts<4> left[kMmaSteps];
#pragma unroll
      for (int mma_step = 0; mma_step < kMmaSteps; ++mma_step) {
        unsigned words[4];
        rows.load_fragment(words, first + mma_step, down);
        left[mma_step].template split<true>(words);
      }
      const Columns right = columns.from(first);
      add_split_products(
          cross[down], this->accumulators.fragments[down], products, left,
          [&](int mma_step, bool is_low) {
            return is_low ? right.low(mma_step) : right.high(mma_step);
          },
          [] {});
    }
  }

  __device__ const Accumulators<float, Tile>& result() {
#pragma unroll
    for (int down = 0; down < Tile::kDown; ++down) {
      cross[down].finish(this->accumulators.fragments[down]);
    }
    return this->accumulators;
  }
};

}  // namespace cuconv
