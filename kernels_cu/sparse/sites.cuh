// Sites on a grid, and the integer keys that stand for them. Axis 0 is the batch.
//
// cuconv/_sparse/gpu/mapper.py fills these structs.
#pragma once

#include "common/items.cuh"

namespace cuconv {

// A site's key is its place in the box, in C order. So keys sort as sites do.
template <int kAxes>
struct Box {
  index_t low[kAxes];
  index_t extent[kAxes];

  __device__ index_t key_of(const index_t (&site)[kAxes]) const {
    index_t key = 0;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      key = key * extent[axis] + (site[axis] - low[axis]);
    }
    return key;
  }

  __device__ void find_site(index_t (&site)[kAxes], unsigned long long key) const {
#pragma unroll
    for (int axis = kAxes - 1; axis > 0; --axis) {
      site[axis] = low[axis] + key % extent[axis];
      key /= extent[axis];
    }
    site[0] = low[0] + key;
  }
};

// The caller's coordinates. Strides count elements.
struct Cloud {
  index_t rows;
  index_t row_stride;
  index_t column_stride;
  index_t batch_stride;
  index_t has_batch;

  template <int kAxes, typename C, typename B>
  __device__ void read(index_t (&site)[kAxes], const C* coords, const B* batch, index_t row) const {
    site[0] = has_batch ? batch[row * batch_stride] : 0;
#pragma unroll
    for (int axis = 1; axis < kAxes; ++axis) {
      site[axis] = coords[row * row_stride + (axis - 1) * column_stride];
    }
  }
};

// A hash table with linear probing, of 2^bits slots. An empty slot holds zero.
struct Slots {
  index_t bits;

  // Keys lie on lattices, which one multiplication would leave in clusters.
  __device__ index_t first(unsigned long long key) const {
    constexpr unsigned long long kGoldenRatio = 0x9e3779b97f4a7c15;
    key *= kGoldenRatio;
    return (key ^ key >> 32) * kGoldenRatio >> (64 - bits);
  }

  __device__ index_t after(index_t slot) const {
    return (slot + 1) & ((index_t{1} << bits) - 1);
  }
};

}  // namespace cuconv
