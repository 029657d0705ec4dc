// Sets to NaN the outputs that a NaN operand takes part in, after a plan that encoded it as 0.
//
// Mapping  Each block reads the encoder's flags, which is all that clean data cost. If one is up, a
//          warp searches each output channel's weights, and a thread each window of each group.
// Cost     At worst one load for each tap and input channel of a position.
// Needs    The flags of common/block_flags.cuh.
#include "common/block_flags.cuh"
#include "common/warp.cuh"
#include "lut/layer.cuh"

namespace cuconv {

// Finds the window at `position`, and moves x and y to it.
template <typename X, typename Y, int kRank>
__device__ inline void locate(index_t position, const DirectLayer<kRank>& layer,
                              index_t (&first)[kRank], const X*& x, Y*& y) {
#pragma unroll
  for (int a = kRank - 1; a >= 0; position /= layer.axes[a--].outputs) {
    const LookupAxis& axis = layer.axes[a];
    first[a] = axis.origin + position % axis.outputs * axis.step;
    x = add_bytes(x, first[a] * axis.x_stride);
    y = add_bytes(y, position % axis.outputs * axis.y_stride);
  }
}

template <typename E>
__device__ inline bool has_nan(const E* first, index_t count, index_t stride) {
  bool found = false;
  for (index_t i = 0; i < count; ++i) {
    found |= is_nan_operand(*add_bytes(first, i * stride));
  }
  return found;
}

template <typename X, typename W, typename Y, int kRank>
__global__ __launch_bounds__(kItemThreads) void spread_nan(
    const X* __restrict__ x, const W* __restrict__ weight, Y* __restrict__ y,
    const DirectTap<kRank>* __restrict__ taps, const FlagVector* __restrict__ flags,
    unsigned flag_vectors, const __grid_constant__ DirectLayer<kRank> layer) {
  if (!any_block_flag<kItemThreads>(flags, flag_vectors)) {
    return;
  }
  const Y nan = convert<Y>(not_a_number<float>());
  const index_t threads = index_t{gridDim.x} * kItemThreads;
  const index_t positions = layer.outputs / layer.all_out_channels;
  index_t first[kRank];

  for (index_t channel = item_index() / kWarp; channel < layer.all_out_channels;
       channel += threads / kWarp) {
    bool found = false;
    for (index_t tap = lane(); tap < layer.taps; tap += kWarp) {
      const index_t offset = channel * layer.weight_out_stride + taps[tap].weight_offset;
      found |= has_nan(add_bytes(weight, offset), layer.in_channels, layer.weight_in_stride);
    }
    const index_t spoilt = __ballot_sync(kAllLanes, found) ? positions : 0;
    for (index_t position = lane(); position < spoilt; position += kWarp) {
      const X* window = x;
      Y* output = add_bytes(y, channel * layer.y_channel_stride);
      locate(position, layer, first, window, output);
      *output = nan;
    }
  }

  for (index_t item = item_index(); item < layer.outputs / layer.out_channels; item += threads) {
    const index_t group = item / positions;
    const X* window = add_bytes(x, group * layer.in_channels * layer.x_channel_stride);
    Y* outputs = add_bytes(y, group * layer.out_channels * layer.y_channel_stride);
    locate(item % positions, layer, first, window, outputs);
    bool found = false;
    for (const DirectTap<kRank>* tap = taps; tap < taps + layer.taps && !found; ++tap) {
      found =
          meets_sample(layer, first, *tap) && has_nan(add_bytes(window, x_offset(layer, *tap)),
                                                      layer.in_channels, layer.x_channel_stride);
    }
    for (index_t channel = 0; found && channel < layer.out_channels; ++channel) {
      *add_bytes(outputs, channel * layer.y_channel_stride) = nan;
    }
  }
}

}  // namespace cuconv
