// inverse[j][i] = q  where  neighbors[j][q] = i.
//
// Mapping  One thread per element of `neighbors`.
// Cost     One scattered atomic for each pair.
// Needs    Contiguous arrays; `inverse` is -1 throughout. `fault` is 0, and becomes 1 if a row is
//          out of range or repeated within a tap.
#include "common/items.cuh"

namespace cuconv {

struct Inversion {
  index_t items;
  index_t outputs;
  index_t inputs;
};

template <typename I>
__global__ __launch_bounds__(kItemThreads) void invert_neighbors(const I* __restrict__ neighbors,
                                                                 int* inverse, int* fault,
                                                                 const Inversion sizes) {
  const index_t item = item_index();
  if (item >= sizes.items) {
    return;
  }
  const index_t input = neighbors[item];
  if (I(-1) < 0 && input == -1) {
    return;
  }
  const int output = item % sizes.outputs;
  if (input < 0 || input >= sizes.inputs ||
      atomicMax(inverse + item / sizes.outputs * sizes.inputs + input, output) != -1) {
    atomicMax(fault, 1);
  }
}

}  // namespace cuconv
