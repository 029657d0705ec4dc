// gathered[slot] = x[sources[slot]],  filled up with zeros to a whole number of 16-byte vectors.
//
// Mapping  One thread per vector.
// Cost     Bound by memory.
// Needs    Runs of kRun channels lie together and aligned in x. A source of -1 is passed over.
#include "common/items.cuh"
#include "common/vector.cuh"

namespace cuconv {

// Strides count bytes.
struct Gathering {
  index_t vectors;  // Each row has this many vectors.
  index_t channels;
  index_t row_stride;
  index_t channel_stride;
};

template <typename X, int kRun>
__global__ __launch_bounds__(kItemThreads) void gather(const X* __restrict__ x,
                                                       const int* __restrict__ sources,
                                                       Vector<X, kVectorLength<X>>* gathered,
                                                       const index_t items, const Gathering rows) {
  using Run = Vector<X, kRun>;
  const index_t item = item_index();
  const int source = item < items ? sources[item / rows.vectors] : -1;
  if (source < 0) {
    return;
  }
  Vector<Run, kVectorLength<X> / kRun> vector;
#pragma unroll
  for (int i = 0; i < kVectorLength<X> / kRun; ++i) {
    const index_t channel = item % rows.vectors * kVectorLength<X> + i * kRun;
    const X* const run = add_bytes(x, source * rows.row_stride + channel * rows.channel_stride);
    vector.items[i] = load_or_zero(reinterpret_cast<const Run*>(run), channel < rows.channels);
  }
  store_whole(reinterpret_cast<decltype(vector)*>(gathered + item), vector);
}

}  // namespace cuconv
