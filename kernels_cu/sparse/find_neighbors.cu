// neighbors[j][q] = the row of the input at  site[q] * stride + offset[j],  or -1.
//
// Mapping  One thread per output site and kTapsEach taps, whose first probes are in flight
// together. Cost     Most probes end at an empty slot, after one load from the L2 cache. Needs    A
// table from index_sites.cu, in a box with room for the kernel after each axis. A tap
//          then adds a constant to a key, and one that leaves the cloud meets no other site.
#include "sparse/sites.cuh"

namespace cuconv {

struct SearchAxis {
  index_t least;  // The outputs that can meet the input.
  index_t greatest;
  index_t stride;
  index_t first;  // The offset of tap 0.
  index_t taps;
  index_t tap_step;  // Between the keys under neighbouring taps.
};

template <int kAxes>
struct Search {
  SearchAxis axes[kAxes];
  index_t outputs;
  index_t taps;
  index_t blocks;  // For each kTapsEach taps.

  __device__ index_t key_offset(unsigned tap) const {
    index_t offset = 0;
#pragma unroll
    for (int axis = kAxes - 1; axis > 0; --axis) {
      const unsigned along = axes[axis].taps;
      offset += tap % along * axes[axis].tap_step;
      tap /= along;
    }
    return offset;
  }
};

template <typename Key, int kAxes, int kTapsEach>
__global__ __launch_bounds__(kItemThreads) void find_neighbors(
    const index_t* __restrict__ in_keys, const int* __restrict__ table,
    const Key* __restrict__ out_keys, int* __restrict__ neighbors, const Box<kAxes> in_box,
    const Box<kAxes> out_box, const Search<kAxes> search, const Slots slots) {
  const unsigned blocks = search.blocks;
  const unsigned first_tap = blockIdx.x / blocks * kTapsEach;
  const unsigned output = blockIdx.x % blocks * kItemThreads + threadIdx.x;
  if (output >= search.outputs) {
    return;
  }
  index_t site[kAxes];
  out_box.find_site(site, out_keys[output]);
  bool near = true;
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    const SearchAxis& axis = search.axes[a];
    near &= site[a] >= axis.least && site[a] <= axis.greatest;
    site[a] = near ? site[a] * axis.stride + axis.first : in_box.low[a];
  }
  const index_t first_key = in_box.key_of(site);

  index_t keys[kTapsEach];
  int entries[kTapsEach];
#pragma unroll
  for (int i = 0; i < kTapsEach; ++i) {
    keys[i] = first_key + search.key_offset(first_tap + i);
    entries[i] = load_or_zero(table + slots.first(keys[i]), near && first_tap + i < search.taps);
  }
#pragma unroll
  for (int i = 0; i < kTapsEach; ++i) {
    index_t slot = slots.first(keys[i]);
    while (entries[i] != 0 && in_keys[entries[i] - 1] != keys[i]) {
      slot = slots.after(slot);
      entries[i] = table[slot];
    }
    if (first_tap + i < search.taps) {
      neighbors[(first_tap + i) * search.outputs + output] = entries[i] - 1;
    }
  }
}

}  // namespace cuconv
