// Finds the samples and taps of single outputs, for the kernels that finish a convolution.
//
// Along each axis, output i sums h[i * h_step + j * h_stride] * x[i + origin + j] over the k taps.
// A batch axis has one tap. The outputs are *items*, which are numbered in C order.
#pragma once

#include "common/boundary.cuh"
#include "common/items.cuh"
#include "common/warp.cuh"

namespace cuconv {

// A thread takes so many items, a warp's width apart.
constexpr int kItemsEach = 8;

__device__ inline index_t first_item() {
  return (item_index() - lane()) * kItemsEach + lane();
}

// cuconv/_image/algorithms/windows.py fills these structs. Strides count elements.
struct WindowAxis {
  index_t m;
  index_t n;
  index_t k;
  index_t origin;
  index_t x_stride;
  index_t h_stride;
  index_t h_step;
};

template <int kRank>
struct Place {
  index_t index[kRank];
};

// A line of a window along the last axis. A line in the fill has no `samples`.
template <typename X>
struct WindowLine {
  const X* samples;
  const WindowAxis& axis;
  Boundary boundary;
  index_t first;
  index_t h_offset;

  // Calls `take(sample, tap's offset)` for every `step`-th of `count` samples.
  template <typename T, typename Take>
  __device__ __forceinline__ void visit(T fill, const Take& take, index_t count, int step) const {
    if (samples && first >= 0 && first + count <= axis.n) {
#pragma unroll 4
      for (index_t j = 0; j < count; j += step) {
        take(convert<T>(samples[(first + j) * axis.x_stride]), h_offset + j * axis.h_stride);
      }
      return;
    }
#pragma unroll 1
    for (index_t j = 0; j < count; j += step) {
      const index_t source = samples ? extended_source(first + j, axis.n, boundary) : -1;
      take(source < 0 ? fill : convert<T>(samples[source * axis.x_stride]),
           h_offset + j * axis.h_stride);
    }
  }

  template <typename T, typename Take>
  __device__ __forceinline__ void visit(T fill, const Take& take) const {
    visit(fill, take, axis.k, 1);
  }
};

template <int kRank>
struct Windows {
  WindowAxis axes[kRank];
  index_t items;
  index_t h_offset;
  Boundary boundary;

  __device__ Place<kRank> locate(index_t item) const {
    Place<kRank> place;
#pragma unroll
    for (int a = kRank - 1; a > 0; --a) {
      place.index[a] = item % axes[a].m;
      item /= axes[a].m;
    }
    place.index[0] = item;
    return place;
  }

  // Calls `take(i, item, place)` for each of this thread's items. Divisions are slow,
  // so an item on the line of the one before needs none.
  template <typename Take>
  __device__ __forceinline__ void for_own_items(const Take& take) const {
    Place<kRank> place;
#pragma unroll
    for (int i = 0; i < kItemsEach; ++i) {
      const index_t item = first_item() + i * kWarp;
      if (item < items) {
        const bool is_new_line = i == 0 || (place.index[kRank - 1] += kWarp) >= axes[kRank - 1].m;
        if (is_new_line) {
          place = locate(item);
        }
        take(i, item, place);
      }
    }
  }

  // The offset of the sample that has the output's own indices.
  __device__ index_t own_sample(const Place<kRank>& place) const {
    index_t offset = 0;
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      offset += place.index[a] * axes[a].x_stride;
    }
    return offset;
  }

  // The offset of the sample in the middle of the window.
  __device__ index_t central_sample(Place<kRank> place) const {
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      place.index[a] += axes[a].origin + axes[a].k / 2;
    }
    return own_sample(place);
  }

  // The offset of the output's filter in a bank.
  __device__ index_t own_filter(const Place<kRank>& place) const {
    index_t offset = 0;
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      offset += place.index[a] * axes[a].h_step;
    }
    return offset;
  }

  // Calls `take(line)` for the lines of a window, for as long as that returns true.
  template <typename X, typename Take>
  __device__ __forceinline__ bool for_lines(const X* x, const Place<kRank>& place,
                                            const Take& take) const {
    return from_axis<0>(x, h_offset + own_filter(place), place, take);
  }

 private:
  template <int kAxis, typename X, typename Take>
  __device__ __forceinline__ bool from_axis(const X* x, index_t tap, const Place<kRank>& place,
                                            const Take& take) const {
    const WindowAxis& axis = axes[kAxis];
    const index_t first = place.index[kAxis] + axis.origin;
    if constexpr (kAxis + 1 == kRank) {
      return take(WindowLine<X>{x, axis, boundary, first, tap});
    } else {
#pragma unroll 1
      for (index_t j = 0; j < axis.k; ++j) {
        const index_t source = x ? extended_source(first + j, axis.n, boundary) : -1;
        const X* const samples = source < 0 ? nullptr : x + source * axis.x_stride;
        if (!from_axis<kAxis + 1>(samples, tap + j * axis.h_stride, place, take)) {
          return false;
        }
      }
      return true;
    }
  }
};

}  // namespace cuconv
