// means[voxel][channel] = the mean of features[order[i]][channel], over the voxel's run of i.
//
// Mapping  One thread per voxel and channel. It adds the points in their order, in double
//          precision, so that every run gives the same bits.
// Cost     One gathered read of the features.
// Needs    `starts` has one more item than there are voxels; contiguous `order`, `starts` and
// `means`.
#include "common/items.cuh"

namespace cuconv {

template <typename X, typename Y>
__global__ __launch_bounds__(kItemThreads) void average_points(
    const X* __restrict__ features, const index_t* __restrict__ order,
    const index_t* __restrict__ starts, Y* __restrict__ means, const index_t voxels,
    const index_t channels, const index_t row_stride, const index_t channel_stride) {
  const index_t item = item_index(), voxel = item / channels;
  if (voxel >= voxels) {
    return;
  }
  features += item % channels * channel_stride;
  const index_t first = starts[voxel], end = starts[voxel + 1];
  double sum = 0;
#pragma unroll 4
  for (index_t i = first; i < end; ++i) {
    sum += convert<double>(features[order[i] * row_stride]);
  }
  means[item] = convert<Y>(sum / (end - first));
}

}  // namespace cuconv
