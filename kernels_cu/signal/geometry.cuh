// What every signal kernel is told about its problem. Along each convolved axis,
//
//   y[i] = sum_{j < k} h[j] * x[i + origin + j],   i < m,
//
// with x extended beyond [0, n) by the boundary rule. The host turns a convolution into this form
// by giving h negative strides. Strides and offsets count elements.
//
// cuconv/_signal/algorithms/structs.py fills these structs and must match them field for field.
#pragma once

#include "common/boundary.cuh"
#include "common/divisor.cuh"

namespace cuconv {

// Under kZero the padding takes no part in a sum, so a NaN tap that meets it does no harm.
struct SignalAxis {
  index_t n;
  index_t k;
  index_t m;
  index_t origin;
  index_t x_stride;
  index_t h_stride;
  index_t y_stride;

  __device__ bool contains(index_t first, index_t count) const {
    return first >= 0 && first + count <= n;
  }

  // The sample that stands at `index` of the extended signal, or -1 for the fill value.
  __device__ index_t source(index_t index, Boundary boundary) const {
    return extended_source(index, n, boundary);
  }
};

// A position in each array. `filter` counts the distinct filters of the batch.
struct Offsets {
  index_t x;
  index_t h;
  index_t y;
  index_t filter;
};

struct BatchAxis {
  Offsets stride;
  Divisor extent;
};

constexpr int kMaxBatchRank = 8;

// Taps of type H as factors in sums of type T. Real taps stay real, at half the cost.
template <typename T, typename H>
using Tap = Select<kIsComplex<H>, T, Real<T>>;

// One item of work: a tile of one member of the batch.
template <int kRank>
struct Item {
  Offsets offset;
  index_t tile[kRank];
};

template <int kRank>
struct Geometry {
  SignalAxis axes[kRank];          // The outermost axis is first.
  BatchAxis batch[kMaxBatchRank];  // The innermost axis is first.
  Offsets base;
  Divisor tiles[kRank];
  Divisor interleaved;  // How many members of the batch alternate in memory, as channels do.
  unsigned items;
  int batch_rank;
  Boundary boundary;
  bool conjugate_taps;
  bool conjugate_output;

  // Items are numbered in the output's memory order, so that those that run together share
  // cache lines.
  __device__ Item<kRank> locate(unsigned index) const {
    Item<kRank> item{base};
    const unsigned channel = interleaved.peel(index);
#pragma unroll
    for (int axis = kRank - 1; axis >= 0; --axis) {
      item.tile[axis] = tiles[axis].peel(index);
    }
    unsigned member = index * interleaved.value + channel;
#pragma unroll 1
    for (int axis = 0; axis < batch_rank; ++axis) {
      const index_t position = batch[axis].extent.peel(member);
      item.offset.x += position * batch[axis].stride.x;
      item.offset.h += position * batch[axis].stride.h;
      item.offset.y += position * batch[axis].stride.y;
      item.offset.filter += position * batch[axis].stride.filter;
    }
    return item;
  }

  __device__ index_t output_offset(const index_t (&position)[kRank]) const {
    index_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
      offset += position[axis] * axes[axis].y_stride;
    }
    return offset;
  }

  template <typename T, typename H>
  __device__ Tap<T, H> tap(H stored) const {
    return conjugate_if(conjugate_taps, convert<Tap<T, H>>(stored));
  }

  template <typename Y, typename T>
  __device__ Y output(T sum) const {
    return convert<Y>(conjugate_if(conjugate_output, sum));
  }
};

// Sample `index` of the extended signal along one axis.
template <typename T, typename X>
__device__ inline T extended_sample(const X* x, const SignalAxis& axis, index_t index,
                                    Boundary boundary, T fill) {
  const index_t source = axis.source(index, boundary);
  return source < 0 ? fill : convert<T>(x[source * axis.x_stride]);
}

// The sample of the extended signal that the first tap meets in the sum at `position`.
template <typename T, typename X, int kRank>
__device__ inline T window_sample(const X* x, const Geometry<kRank>& geometry,
                                  const index_t (&position)[kRank], T fill) {
  bool in_padding = false;
#pragma unroll
  for (int a = 0; a < kRank; ++a) {
    const SignalAxis& axis = geometry.axes[a];
    const index_t source = axis.source(position[a] + axis.origin, geometry.boundary);
    x += source * axis.x_stride;
    in_padding |= source < 0;
  }
  return in_padding ? fill : convert<T>(*x);
}

}  // namespace cuconv
