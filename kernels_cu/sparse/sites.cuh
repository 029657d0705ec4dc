// Sites on a grid, and the integer keys that stand for them. Axis 0 is the batch.
//
// cuconv/_sparse/algorithms/map_ops.py fills these structs, and reads the report.
#pragma once

#include "common/items.cuh"
#include "common/tasks.cuh"

namespace cuconv {

constexpr int kMaxAxes = 7;
using Key = unsigned long long;

// A site's key is its place in the box, in C order. So keys sort as sites do. In a box that is too
// large they wrap, which does no harm before the host refuses it.
struct Box {
  index_t low[kMaxAxes];
  Key extent[kMaxAxes];

  template <int kAxes>
  __device__ Key key_of(const index_t (&site)[kAxes]) const {
    Key key = 0;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      key = key * extent[axis] + site[axis] - low[axis];
    }
    return key;
  }

  template <int kAxes>
  __device__ void find_site(index_t (&site)[kAxes], Key key) const {
#pragma unroll
    for (int axis = kAxes - 1; axis > 0; --axis) {
      site[axis] = low[axis] + key % extent[axis];
      key /= extent[axis];
    }
    site[0] = low[0] + key;
  }
};

// What the kernels that make a map tell each other and the host, which therefore need not wait in
// between. It begins as zeros.
struct Report {
  Key pairs;       // This counts the pairs of an input and an output row.
  Key strip_taps;  // The taps of all strips, and of all bands, of the schedule.
  Key band_taps;
  Key has_duplicates;
  Key reached;  // The number of new output sites.
  // 2^63 - 1 - least, and 2^63 + greatest. So both are found as a maximum.
  Key least[kMaxAxes];
  Key greatest[kMaxAxes];
  Box boxes[2];  // The first box is the cloud's, and the second that of the new output sites.
  Progress indexing;
  Progress sorting;
  Progress scheduling;
};

// Tap j of output site q lies at  q * stride + first + j * dilation.
struct TapAxis {
  index_t taps;
  index_t stride;
  index_t dilation;
  index_t first;
  index_t span;      // The last tap lies this far from the first.
  index_t farthest;  // The greatest q that can be near any input.
  // reach.cuh uses the remaining fields.
  index_t common;   // The greatest common divisor of stride and dilation.
  index_t period;   // This is dilation / common.
  index_t inverse;  // This is the inverse of -stride / common, modulo the period.
  index_t candidates;
};

template <int kAxes>
struct Window {
  TapAxis axes[kAxes];
};

// A hash table of 2^bits slots, with open addressing. An empty slot holds zero.
struct Slots {
  index_t bits;

  // Eight consecutive keys begin in consecutive slots, so the taps along the last axis, and sites
  // that follow each other, share sectors of the cache. The rest of a key is mixed twice, since
  // one multiplication would leave a lattice in clusters.
  __device__ index_t first(Key key) const {
    constexpr Key kGoldenRatio = 0x9e3779b97f4a7c15;
    const Key mixed = key / 8 * kGoldenRatio;
    return within(((mixed ^ mixed >> 32) * kGoldenRatio >> (64 - bits)) + key % 8);
  }

  // The step is odd, so it comes to every slot, and clears a stretch of eight.
  __device__ index_t after(index_t slot) const {
    return within(slot + 9);
  }

  __device__ index_t within(index_t slot) const {
    return slot & ((index_t{1} << bits) - 1);
  }
};

}  // namespace cuconv
