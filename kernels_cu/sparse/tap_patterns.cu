// A sort key for each output row, which brings rows with like taps together.
//
// Each tap that the row has sets a bit. The key is the pattern's rank in the Gray code, in which
// neighbours differ by one bit, where in counting order they may differ by all.
//
// Mapping  One thread per row.
// Cost     One read of the neighbours.
// Needs    Contiguous arrays.
#include "common/items.cuh"

namespace cuconv {

template <typename Pattern>
__global__ __launch_bounds__(kItemThreads) void tap_patterns(
    const int* __restrict__ neighbors, const unsigned char* __restrict__ bit_of_tap,
    Pattern* __restrict__ patterns, const index_t outputs, const int taps) {
  const index_t output = item_index();
  if (output >= outputs) {
    return;
  }
  unsigned pattern = 0;
#pragma unroll 9
  for (int tap = 0; tap < taps; ++tap) {
    pattern |= unsigned{neighbors[tap * outputs + output] >= 0} << bit_of_tap[tap];
  }
#pragma unroll
  for (int shift = 1; shift < 32; shift *= 2) {
    pattern ^= pattern >> shift;
  }
  patterns[output] = static_cast<Pattern>(pattern);
}

}  // namespace cuconv
