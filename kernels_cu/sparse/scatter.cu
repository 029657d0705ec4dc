// y[q] = bias + sum_j products[slots[j][q]],  over the slots that are not -1.
//
// Mapping  One thread per 16-byte vector of an output row's sums. It pulls them in the order of the
//          taps, so it needs no atomics.
// Cost     Bound by memory.
// Needs    Contiguous products, in rows of whole vectors, and slots.
#include "common/epilogue.cuh"
#include "common/items.cuh"
#include "common/vector.cuh"

namespace cuconv {

// Strides count bytes.
struct Scattering {
  index_t vectors;  // Each row has this many vectors.
  index_t channels;
  index_t taps;
  index_t row_stride;
  index_t channel_stride;
  Epilogue epilogue;
};

template <typename T, typename Y, typename Op, int kBatch>
__global__ __launch_bounds__(kItemThreads) void scatter(
    const Vector<T, kVectorLength<T>>* __restrict__ products, const int* __restrict__ slots,
    const Y* __restrict__ bias, const Y* __restrict__ residual, Y* __restrict__ y,
    const index_t outputs, const Scattering rows) {
  const index_t output = item_index() / rows.vectors;
  const index_t vector = item_index() % rows.vectors;
  if (output >= outputs) {
    return;
  }
  T sums[kVectorLength<T>] = {};
  for (index_t first = 0; first < rows.taps; first += kBatch) {
#pragma unroll
    for (index_t tap = first; tap < first + kBatch; ++tap) {
      const int slot = tap < rows.taps ? slots[tap * outputs + output] : -1;
      const auto product = load_or_zero(products + slot * rows.vectors + vector, slot >= 0);
#pragma unroll
      for (int i = 0; i < kVectorLength<T>; ++i) {
        sums[i] += product.items[i];
      }
    }
  }
  const Op op(rows.epilogue, residual, y);
#pragma unroll
  for (int i = 0; i < kVectorLength<T>; ++i) {
    const index_t channel = vector * kVectorLength<T> + i;
    const bool exists = channel < rows.channels;
    const T total[] = {sums[i] + convert<T>(rows.epilogue.load_bias(bias, channel, exists))};
    op.store(add_bytes(y, output * rows.row_stride + channel * rows.channel_stride), total, exists);
  }
}

}  // namespace cuconv
