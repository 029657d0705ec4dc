// Gives each row its key, and enters it in a hash table from keys to rows.
//
// Mapping  One thread per row.
// Cost     About one compare-and-swap a row. Slots depend on timing, but no lookup's answer does.
// Needs    `table` is zeros, with more slots than rows; a slot then holds its row + 1. The element
//          after the last slot becomes 1 if a site is there twice.
#include "sparse/sites.cuh"

namespace cuconv {

template <typename C, typename B, int kAxes>
__global__ __launch_bounds__(kItemThreads) void index_sites(const C* __restrict__ coords,
                                                            const B* __restrict__ batch,
                                                            index_t* __restrict__ keys, int* table,
                                                            const Cloud cloud, const Box<kAxes> box,
                                                            const Slots slots) {
  const index_t row = item_index();
  if (row >= cloud.rows) {
    return;
  }
  // Another row's key may not have been written yet, so it is worked out again.
  const auto key_of = [&](index_t row) {
    index_t site[kAxes];
    cloud.read(site, coords, batch, row);
    return box.key_of(site);
  };
  const index_t key = keys[row] = key_of(row);
  const int entry = row + 1;
  for (index_t slot = slots.first(key);; slot = slots.after(slot)) {
    const int other = atomicCAS(table + slot, 0, entry);
    if (other == 0) {
      return;
    }
    if (key_of(other - 1) == key) {
      atomicMax(table + slot, entry);
      atomicMax(table + (index_t{1} << slots.bits), 1);
      return;
    }
  }
}

}  // namespace cuconv
