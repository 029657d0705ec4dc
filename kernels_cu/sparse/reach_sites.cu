// Lists the distinct output sites q, in no order, for which some input site p and tap j have
//
//   p = q * stride + first + j * dilation.
//
// Mapping  One thread per input site and candidate, of which an axis has taps / stride or so.
// Cost     A hash table drops the repeats, so that the sort which follows has fewer keys.
// Needs    `table` is zeros, with more slots than there can be sites; a slot then holds its key
// + 1.
//          The element after the last slot counts the sites.
#include "sparse/sites.cuh"

namespace cuconv {

// With p = origin + stride * near + rest, the site near - t is reached if rest + t * stride is a
// multiple of the dilation. Those t are `period` apart, and a modular inverse gives the first.
struct Reach {
  index_t origin;  // The first tap of the box's first site.
  index_t stride;
  index_t span;     // From the first tap to the last.
  index_t common;   // The greatest common divisor of stride and dilation.
  index_t period;   // dilation / common.
  index_t inverse;  // Of -stride / common, modulo the period.
  index_t candidates;
};

template <int kAxes>
struct Reaches {
  Reach axes[kAxes];
  index_t items;
};

template <typename Key, int kAxes>
__global__ __launch_bounds__(kItemThreads) void reach_sites(const index_t* __restrict__ in_keys,
                                                            Key* __restrict__ out_keys, Key* table,
                                                            const Box<kAxes> in_box,
                                                            const Box<kAxes> out_box,
                                                            const Reaches<kAxes> reaches,
                                                            const Slots slots) {
  index_t item = item_index();
  if (item >= reaches.items) {
    return;
  }
  index_t candidate[kAxes];
#pragma unroll
  for (int axis = 0; axis < kAxes; ++axis) {
    candidate[axis] = item % reaches.axes[axis].candidates;
    item /= reaches.axes[axis].candidates;
  }
  index_t site[kAxes];
  in_box.find_site(site, in_keys[item]);
#pragma unroll
  for (int axis = 0; axis < kAxes; ++axis) {
    const Reach& reach = reaches.axes[axis];
    // The least input may lie less than a stride before the origin.
    const index_t distance = site[axis] - reach.origin + reach.stride;
    const index_t near = distance / reach.stride - 1;
    const index_t rest = distance % reach.stride;
    const index_t t =
        rest / reach.common * reach.inverse % reach.period + candidate[axis] * reach.period;
    if (rest % reach.common != 0 || rest + t * reach.stride > reach.span) {
      return;
    }
    site[axis] = out_box.low[axis] + near - t;
  }

  const Key key = out_box.key_of(site);
  for (index_t slot = slots.first(key);; slot = slots.after(slot)) {
    const Key other = atomicCAS(table + slot, Key{0}, key + 1);
    if (other == 0) {
      out_keys[atomicAdd(table + (index_t{1} << slots.bits), Key{1})] = key;
    }
    if (other == 0 || other == key + 1) {
      return;
    }
  }
}

}  // namespace cuconv
