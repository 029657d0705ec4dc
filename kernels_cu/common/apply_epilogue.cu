// A layer's epilogue as a pass of its own:  y[i] = activation(sums[i] + bias[i] + residual[i]).
//
// Mapping  See strided.cuh. The bias is broadcast to the shape of y.
// Cost     One read and one write.
// Needs    Sums that are y itself, or do not overlap it. T is the type of their arithmetic.
#include "common/epilogue.cuh"
#include "common/strided.cuh"

namespace cuconv {

template <typename S, typename Y, typename T, typename Op, int kRank, bool kWide>
__global__ __launch_bounds__(kItemThreads) void apply_epilogue(
    Y* y, const S* sums, const Y* __restrict__ bias, const Y* __restrict__ residual,
    const __grid_constant__ Strided<3, kRank, kWide> arrays, Epilogue epilogue) {
  const Op op(epilogue, residual, y);
  T values[kStridedEach];
  Y* places[kStridedEach];
#pragma unroll
  for (int i = 0; i < kStridedEach; ++i) {
    index_t offsets[3];
    arrays.locate(offsets, i);
    places[i] = add_bytes(y, offsets[0]);
    // Another thread may be writing the element that stands in for a missing one.
    const S sum = arrays.has(i) ? *add_bytes(sums, offsets[1]) : S{};
    const Y offset = epilogue.load_bias(add_bytes(bias, offsets[2]), 0);
    values[i] = op(convert<T>(sum) + convert<T>(offset), op.residual_of(places[i], arrays.has(i)));
  }
#pragma unroll
  for (int i = 0; i < kStridedEach; ++i) {
    if (arrays.has(i)) {
      *places[i] = convert<Y>(values[i]);
    }
  }
}

}  // namespace cuconv
