// Gives each element of a kernel's gradient the sum of its product:  y[i] = sums[places[i]].
//
// Mapping  One thread per element.
// Cost     One scattered read an element.
// Needs    A dense y.
#include "common/items.cuh"

namespace cuconv {

template <typename T>
__global__ __launch_bounds__(kItemThreads) void spread_sums(const T* __restrict__ sums,
                                                            const index_t* __restrict__ places,
                                                            T* __restrict__ y, index_t count) {
  if (item_index() < count) {
    y[item_index()] = sums[places[item_index()]];
  }
}

}  // namespace cuconv
