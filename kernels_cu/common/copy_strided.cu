// Copies between any two layouts and types:  target[i] = source[i], or zero without a source.
//
// Mapping  See strided.cuh.
// Cost     The host queues it in a third of the time that CuPy's own assignment takes, which is all
//          of a small layer's time.
// Needs    A target that overlaps neither itself nor the source.
#include "common/dependent_launch.cuh"
#include "common/strided.cuh"

namespace cuconv {

template <typename From, typename To, int kRank, bool kWide>
__global__ __launch_bounds__(kItemThreads) void copy_strided(
    To* __restrict__ target, const From* __restrict__ source,
    const __grid_constant__ Strided<2, kRank, kWide> arrays, bool has_source) {
  let_next_kernel_begin();
  From values[kStridedEach];
  To* places[kStridedEach];
#pragma unroll
  for (int i = 0; i < kStridedEach; ++i) {
    index_t offsets[2];
    arrays.locate(offsets, i);
    places[i] = add_bytes(target, offsets[0]);
    values[i] = load_or_zero(add_bytes(source, offsets[1]), has_source);
  }
#pragma unroll
  for (int i = 0; i < kStridedEach; ++i) {
    if (arrays.has(i)) {
      *places[i] = convert<To>(values[i]);
    }
  }
}

}  // namespace cuconv
