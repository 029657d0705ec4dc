// The multiply types. Each holds a thread's sums, and has
//
//   Left, Right, Sum, Tile         the operands' elements, the type of the sums, and their tile;
//   add<n>(rows, columns, first)   which adds n slices of products, from views as in operands.cuh;
//   kBatch                         the n at which it is fastest;
//   kWarpGroups                    whether tensor cores read shared memory themselves;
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
struct MultiplyBase {
  using Left = L;
  using Right = R;
  using Sum = T;
  using Tile = SumTile;

  static constexpr bool kWarpGroups = false;
  static constexpr bool kAsync = false;
  static constexpr bool kTf32 = false;
  static constexpr int kRightParts = 1;

  Sums<T, Tile> sums;

  __device__ const Sums<T, Tile>& result() const {
    return sums;
  }
};

// Any type on any card, by ordinary multiply-adds.
template <typename L, typename R, typename T, typename Tile>
struct OrdinaryCores : MultiplyBase<L, R, T, Tile> {
  static constexpr int kBatch = 1;

  template <int kSlices, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int slice) {
    static_assert(kSlices == 1, "a pair of words already fills the instruction cache");
    constexpr int kColumns = Sums<T, Tile>::kColumns;
#pragma unroll 1
    for (int which = 0; which < 4; ++which) {
      Pair<Word<R>> right[kColumns];
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        right[j] = columns.pair(slice, 2 * quad_member(), j / 2 * 8 + j % 2, which);
      }
#pragma unroll
      for (int i = 0; i < Sums<T, Tile>::kRows; ++i) {
        const Pair<Word<L>> left = rows.pair(slice, i, which);
#pragma unroll
        for (int k = 0; k < 2 * kWordElements<L>; ++k) {
#pragma unroll
          for (int j = 0; j < kColumns; ++j) {
            T& sum = this->sums.at(i, j);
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
// gather in sums that stay small, and those pass into the totals every few slices.
template <typename L, typename R, typename T, typename Tile>
struct TwoLevelSums : OrdinaryCores<L, R, T, Tile> {
  static constexpr unsigned kSlicesGathered = 8;

  Sums<T, Tile> totals;
  unsigned slices = 0;

  template <int kSlices, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int slice) {
    OrdinaryCores<L, R, T, Tile>::template add<kSlices>(rows, columns, slice);
    if (++slices % kSlicesGathered == 0) {
      totals = result();
      this->sums = {};
    }
  }

  __device__ Sums<T, Tile> result() const {
    Sums<T, Tile> total;
#pragma unroll
    for (int i = 0; i < total.kRows; ++i) {
#pragma unroll
      for (int j = 0; j < total.kColumns; ++j) {
        total.at(i, j) = totals.at(i, j) + this->sums.at(i, j);
      }
    }
    return total;
  }
};

// float16, bfloat16, float64 and 8-bit integers as they are, and float32 as TF32. It rounds the
// left operand to that.
template <typename L, typename R, typename T, typename Tile>
struct TensorCores : MultiplyBase<L, R, T, Tile> {
  static constexpr int kBatch = 2;
  static constexpr bool kTf32 = kSame<L, float>;

  template <int kSlices, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
#pragma unroll
    for (int slice = first; slice < first + kSlices; ++slice) {
      Pair<Word<R>> right[Tile::kAcross];
#pragma unroll
      for (int across = 0; across < Tile::kAcross; ++across) {
        right[across] = columns.fragment(slice, across);
      }
#pragma unroll
      for (int down = 0; down < Tile::kDown; ++down) {
        Word<L> left[4];
        rows.load_fragment(left, slice, down);
        if constexpr (kTf32) {
#pragma unroll
          for (unsigned& word : left) {
            word = round_to_tf32(word);
          }
        }
#pragma unroll
        for (int across = 0; across < Tile::kAcross; ++across) {
          mma<L, R>(this->sums.fragments[down][across], left, right[across].items);
        }
      }
    }
  }
};

// float16 and bfloat16 on Hopper, read by the tensor cores themselves from `SwizzledRows` and
// `SwizzledColumns`. All warps must add every step.
template <typename L, typename R, typename T, typename Tile>
struct WarpGroups : MultiplyBase<L, R, T, Tile> {
  static_assert(Tile::kRows == Tile::kThreads / 2 && Tile::kRows % 64 == 0,
                "each of a group's four warps has 16 rows of all the columns");
  static constexpr int kBatch = 4;
  static constexpr bool kWarpGroups = true;
  static constexpr bool kAsync = true;

  template <int kSlices, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
    constexpr int kSliceRowBytes = kSliceWords * sizeof(unsigned);
    const unsigned left = rows.origin + Tile::warp_row() / 64 * 64 * Rows::kRowBytes;
    open_product_group();
#pragma unroll
    for (int slice = first; slice < first + kSlices; ++slice) {
      const unsigned right = shared_address(columns.slices) + slice * Columns::kSliceBytes;
      start_product<L>(this->sums.fragments[0],
                       describe_rows<Rows::kRowBytes>(left + slice * kSliceRowBytes),
                       describe_rows<kSliceRowBytes>(right));
    }
    close_product_group();
    wait_for_product_groups<1>();
  }

  __device__ const Sums<T, Tile>& result() {
    wait_for_product_groups<0>();
    hold_back(this->sums.fragments[0]);
    return this->sums;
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

// float32 at full accuracy, as three TF32 products of high and low parts.
//
// Tensor cores round towards zero as they add, which over a long sum loses many bits. So the
// products of high parts gather there for one batch only, and an ordinary addition takes them into
// the sum. The two cross products are 2^-11 as large, and may gather to the end, in sums of their
// own.
template <typename L, typename R, typename T, typename Tile, int kSlicesABatch>
struct SplitTf32 : MultiplyBase<L, R, T, Tile> {
  static_assert(kSame<L, float> && kSame<R, float> && kSame<T, float>, "only float32 is split");
  static constexpr int kBatch = kSlicesABatch;

  Sums<float, Tile> corrections;

  template <int kSlices, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
    Tf32Parts<4> left[Tile::kDown][kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int down = 0; down < Tile::kDown; ++down) {
        unsigned words[4];
        rows.load_fragment(words, first + slice, down);
        left[down][slice].template split<false>(words);
      }
    }
#pragma unroll
    for (int across = 0; across < Tile::kAcross; ++across) {
      float products[Tile::kDown][4] = {};
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        Tf32Parts<2> right;
        right.split<false>(columns.fragment(first + slice, across).items);
#pragma unroll
        for (int down = 0; down < Tile::kDown; ++down) {
          auto& correction = corrections.fragments[down][across];
          mma<float, float>(correction, left[down][slice].low, right.high);
          mma<float, float>(products[down], left[down][slice].high, right.high);
          mma<float, float>(correction, left[down][slice].high, right.low);
        }
      }
#pragma unroll
      for (int i = 0; i < 4 * Tile::kDown; ++i) {
        this->sums.fragments[i / 4][across][i % 4] += products[i / 4][i % 4];
      }
    }
  }

  // The low part of an infinity is NaN. A sum that is not finite is right without its correction.
  __device__ Sums<float, Tile> result() const {
    Sums<float, Tile> total;
#pragma unroll
    for (int i = 0; i < total.kRows; ++i) {
#pragma unroll
      for (int j = 0; j < total.kColumns; ++j) {
        const float sum = this->sums.at(i, j);
        total.at(i, j) = is_finite(sum) ? sum + corrections.at(i, j) / kLowScale : sum;
      }
    }
    return total;
  }
};

// Adds 3xTF32 products whose left operand is in registers. `right(slice, is_low)` describes the
// other.
template <int kAcross, int kSlices, typename Right, typename Release>
__device__ __forceinline__ void add_split_products(float (&sums)[kAcross][4],
                                                   float (&products)[kAcross][4],
                                                   const Tf32Parts<4> (&left)[kSlices],
                                                   const Right& right, const Release& release) {
  add_product_group(
      sums, products, 1 / kLowScale,
      [&] {
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          start_product_of_words(products, left[slice].low, right(slice, false), slice > 0);
          start_product_of_words(products, left[slice].high, right(slice, true));
        }
      },
      [] {});
  add_product_group(
      sums, products, 1,
      [&] {
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          start_product_of_words(products, left[slice].high, right(slice, false), slice > 0);
        }
      },
      release);
}

// The same by Hopper's warp groups, which take the left operand from registers, and so from any
// layout. The right one is `SplitColumns`. While a group splits or adds, others keep the tensor
// cores busy.
template <typename L, typename R, typename T, typename Tile, int kSlicesABatch>
struct SplitWarpGroups : MultiplyBase<L, R, T, Tile> {
  static_assert(kSame<L, float> && kSame<R, float> && kSame<T, float>, "only float32 is split");
  static_assert(Tile::kColumns == 8 * Tile::kAcross, "each warp has all the columns");
  static constexpr int kBatch = kSlicesABatch;
  static constexpr bool kWarpGroups = true;
  static constexpr int kRightParts = 2;

  float products[Tile::kAcross][4] = {};

  template <int kSlices, typename Rows, typename Columns>
  __device__ __forceinline__ void add(const Rows& rows, const Columns& columns, int first) {
#pragma unroll
    for (int down = 0; down < Tile::kDown; ++down) {
      Tf32Parts<4> left[kSlices];
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        unsigned words[4];
        rows.load_fragment(words, first + slice, down);
        left[slice].template split<true>(words);
      }
      const Columns right = columns.from(first);
      add_split_products(
          this->sums.fragments[down], products, left,
          [&](int slice, bool is_low) { return is_low ? right.low(slice) : right.high(slice); },
          [] {});
    }
  }
};

}  // namespace cuconv
