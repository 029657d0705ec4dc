// Finds the output sites q for which some input site p and tap j have
//
//   p = q * stride + first + j * dilation.
//
// With p = first + stride * near + rest, the site near - t is one if rest + t * stride is a
// multiple of the dilation within the span. Those t are a period apart, and a modular inverse gives
// the first. So an axis has about taps / stride *candidates* for each p, and none is searched for.
#pragma once

#include "sparse/sites.cuh"

namespace cuconv {

__device__ inline index_t floor_divide(index_t value, index_t divisor) {
  return value / divisor - (value % divisor < 0);
}

// Turns an input site into its output site with this number, and returns whether it has one.
template <int kAxes>
__device__ inline bool reach(index_t (&site)[kAxes], index_t candidate,
                             const Window<kAxes>& window) {
#pragma unroll
  for (int a = 1; a < kAxes; ++a) {
    const TapAxis& axis = window.axes[a];
    const index_t near = floor_divide(site[a] - axis.first, axis.stride);
    const index_t rest = site[a] - axis.first - near * axis.stride;
    const index_t t =
        rest / axis.common * axis.inverse % axis.period + candidate % axis.candidates * axis.period;
    if (rest % axis.common != 0 || rest + t * axis.stride > axis.span) {
      return false;
    }
    site[a] = near - t;
    candidate /= axis.candidates;
  }
  return true;
}

// Appends a key to `list`, unless it is in the hash table already. A slot holds its key + 1.
__device__ inline void list_once(Key key, Key* table, Slots slots, Key* list, Key& count) {
  for (index_t slot = slots.first(key);; slot = slots.after(slot)) {
    const Key other = atomicCAS(table + slot, Key{0}, key + 1);
    if (other == 0) {
      list[atomicAdd(&count, Key{1})] = key;
    }
    if (other == 0 || other == key + 1) {
      return;
    }
  }
}

}  // namespace cuconv
