// Copies between any two layouts and types:  target[i] = source[i], or zero without a source.
//
// Mapping  A thread takes kCopiedEach elements, a block's width apart in the target's memory.
// Cost     One division an axis for each element. The host queues it in a third of the time that
//          CuPy's own assignment takes, which is all of a small layer's time.
// Needs    kWide for 2^31 elements or more; a target that overlaps neither itself nor the source.
#include "common/divisor.cuh"
#include "common/items.cuh"
#include "common/ptx.cuh"
#include "common/vector.cuh"

namespace cuconv {

constexpr int kCopiedEach = 4;

// cuconv/_runtime/strided_copy.py fills these structs. Strides count bytes.
struct CopyAxis {
  index_t source_stride;
  index_t target_stride;
  index_t wide_extent;
  Divisor extent;
};

template <int kRank>
struct StridedCopy {
  CopyAxis axes[kRank];  // The innermost axis is first.
  index_t elements;
  bool has_source;
};

__device__ inline unsigned peel(unsigned& index, const CopyAxis& axis) {
  return axis.extent.peel(index);
}

__device__ inline index_t peel(index_t& index, const CopyAxis& axis) {
  const index_t position = index % axis.wide_extent;
  index /= axis.wide_extent;
  return position;
}

template <typename From, typename To, int kRank, bool kWide>
__global__ __launch_bounds__(kItemThreads) void copy_strided(
    const From* __restrict__ source, To* __restrict__ target,
    const __grid_constant__ StridedCopy<kRank> copy) {
  const index_t first = index_t{blockIdx.x} * kItemThreads * kCopiedEach + threadIdx.x;
  From values[kCopiedEach];
  To* places[kCopiedEach];
#pragma unroll
  for (int i = 0; i < kCopiedEach; ++i) {
    Select<kWide, index_t, unsigned> index = lesser(first + i * kItemThreads, copy.elements - 1);
    const From* from = source;
    places[i] = target;
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      const auto position = a + 1 < kRank ? peel(index, copy.axes[a]) : index;
      from = add_bytes(from, position * copy.axes[a].source_stride);
      places[i] = add_bytes(places[i], position * copy.axes[a].target_stride);
    }
    values[i] = load_or_zero(from, copy.has_source);
  }
#pragma unroll
  for (int i = 0; i < kCopiedEach; ++i) {
    if (first + i * kItemThreads < copy.elements) {
      *places[i] = convert<To>(values[i]);
    }
  }
}

}  // namespace cuconv
