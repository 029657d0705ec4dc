// A layer over the caller's own arrays, for the kernels that need no encoded copy.
#pragma once

#include "common/epilogue.cuh"
#include "lut/numbers.cuh"

namespace cuconv {

// The batch is the first axis. Strides count bytes.
struct LookupAxis {
  index_t n;
  index_t outputs;
  index_t origin;
  index_t step;  // Samples from one output to the next.
  index_t x_stride;
  index_t y_stride;
};

template <int kRank>
struct DirectTap {
  index_t reach[kRank];  // Samples from the first tap.
  index_t weight_offset;
};

template <int kRank>
struct DirectLayer {
  LookupAxis axes[kRank];
  index_t outputs;
  index_t taps;
  index_t in_channels;  // The channels are those of one group.
  index_t out_channels;
  index_t all_out_channels;
  index_t x_channel_stride;
  index_t y_channel_stride;
  index_t weight_out_stride;
  index_t weight_in_stride;
  Epilogue epilogue;
  Encoding x_encoding;
  Encoding weight_encoding;
  bool channels_inner;
};

// The bytes from a window's first sample to that under a tap.
template <int kRank>
__device__ inline index_t x_offset(const DirectLayer<kRank>& layer, const DirectTap<kRank>& tap) {
  index_t offset = 0;
#pragma unroll
  for (int a = 1; a < kRank; ++a) {
    offset += tap.reach[a] * layer.axes[a].x_stride;
  }
  return offset;
}

// Whether a tap of the window that starts at `first` meets a sample, and not padding.
template <int kRank>
__device__ inline bool meets_sample(const DirectLayer<kRank>& layer, const index_t (&first)[kRank],
                                    const DirectTap<kRank>& tap) {
  bool inside = true;
#pragma unroll
  for (int a = 1; a < kRank; ++a) {
    inside &= static_cast<unsigned long long>(first[a] + tap.reach[a]) < layer.axes[a].n;
  }
  return inside;
}

}  // namespace cuconv
