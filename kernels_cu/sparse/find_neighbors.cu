// neighbors[j][q] = the row of the input under tap j of output site q, or -1.
//
// Mapping  One thread per output site and kTapsEach taps.
// Cost     Most probes end at an empty slot, after one load from a cache.
// Needs    A table from index_sites.cu, whose box has room for the kernel after each axis. A tap
//          then adds a constant to a key, and one that leaves the cloud meets no other site.
#include "common/warp.cuh"
#include "sparse/sites.cuh"

namespace cuconv {

template <int kAxes>
__device__ inline Key key_offset(unsigned tap, const Window<kAxes>& window, const Box& box) {
  Key offset = 0;
  Key pitch = 1;
#pragma unroll
  for (int a = kAxes - 1; a > 0; --a) {
    const unsigned taps = window.axes[a].taps;
    offset += tap % taps * window.axes[a].dilation * pitch;
    tap /= taps;
    pitch *= box.extent[a];
  }
  return offset;
}

template <int kAxes, int kOutBox, int kTapsEach>
__global__ __launch_bounds__(kItemThreads) void find_neighbors(
    const Key* __restrict__ in_keys, const int* __restrict__ table,
    const Report* __restrict__ in_report, const Key* __restrict__ out_keys,
    const Report* __restrict__ out_report, int* __restrict__ neighbors, const index_t row_bits,
    const index_t outputs, const int taps, const __grid_constant__ Window<kAxes> window) {
  const Box& box = in_report->boxes[0];
  const Slots slots{row_bits};
  const unsigned blocks = tasks_for(outputs, kItemThreads);
  const int first_tap = blockIdx.x / blocks * kTapsEach;
  const index_t output = blockIdx.x % blocks * kItemThreads + threadIdx.x;

  index_t site[kAxes];
  out_report->boxes[kOutBox].find_site(site, out_keys[lesser(output, outputs - 1)]);
  bool near = true;
#pragma unroll
  for (int a = 0; a < kAxes; ++a) {
    const TapAxis& axis = window.axes[a];
    near &= site[a] >= -axis.farthest && site[a] <= axis.farthest;
    site[a] = static_cast<Key>(site[a]) * axis.stride + axis.first;
    near &= static_cast<Key>(site[a]) + axis.span - box.low[a] < box.extent[a];
  }
  const Key first_key = box.key_of(site);
  const Key own_offset = key_offset(first_tap + lane(), window, box);

  // All taps take each probe together, so that their loads overlap.
  Key keys[kTapsEach];
  unsigned places[kTapsEach];
  int rows[kTapsEach];
  unsigned searching = 0;
#pragma unroll
  for (int i = 0; i < kTapsEach; ++i) {
    keys[i] = first_key + shuffle(own_offset, i);
    places[i] = slots.first(keys[i]);
    rows[i] = -1;
    searching |= unsigned{near && first_tap + i < taps} << i;
  }
  while (searching) {
    int entries[kTapsEach];
#pragma unroll
    for (int i = 0; i < kTapsEach; ++i) {
      entries[i] = load_or_zero(table + places[i], searching >> i & 1);
      places[i] = slots.after(places[i]);
    }
#pragma unroll
    for (int i = 0; i < kTapsEach; ++i) {
      const bool occupied = entries[i] != 0;
      const bool found = occupied & (load_or_zero(in_keys + entries[i] - 1, occupied) == keys[i]);
      rows[i] = found ? entries[i] - 1 : rows[i];
      searching &= ~(unsigned{found || !occupied} << i);
    }
  }
#pragma unroll
  for (int i = 0; i < kTapsEach; ++i) {
    if (first_tap + i < taps && output < outputs) {
      neighbors[(first_tap + i) * outputs + output] = rows[i];
    }
  }
}

}  // namespace cuconv
