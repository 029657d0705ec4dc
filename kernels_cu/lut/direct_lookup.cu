// Any layer whose products are looked up, straight from the caller's arrays.
//
// Mapping  One thread per output, in the order of y in memory.
// Cost     It quantises both operands of every product, and needs no copy. That wins on tiny and on
//          depthwise layers, which would fill few of a table tile's entries.
// Needs    Planes from split_table.cu, whose rows are the weight's.
#include "lut/layer.cuh"

namespace cuconv {

// `Entry` is the table's, and `Index` holds the number of outputs.
template <typename X, typename W, typename Y, typename Entry, typename Index, int kRank>
__global__ __launch_bounds__(kItemThreads) void direct_lookup(
    const X* __restrict__ x, const W* __restrict__ weight, const Y* __restrict__ bias,
    Y* __restrict__ y, const unsigned short* __restrict__ planes,
    const DirectTap<kRank>* __restrict__ taps, const double* __restrict__ by_channel,
    const Scales scales, const __grid_constant__ DirectLayer<kRank> layer) {
  if (item_index() >= layer.outputs) {
    return;
  }
  Index rest = item_index();
  const auto peel = [&](Index extent) {
    const Index remainder = rest % extent;
    rest /= extent;
    return remainder;
  };
  Index channel = layer.channels_inner ? peel(layer.all_out_channels) : 0;
  index_t first[kRank];
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    const LookupAxis& axis = layer.axes[a];
    if (a == 0 && !layer.channels_inner) {
      channel = peel(layer.all_out_channels);
    }
    const index_t output = a > 0 ? peel(axis.outputs) : rest;
    first[a] = axis.origin + output * axis.step;
    x = add_bytes(x, first[a] * axis.x_stride);
    y = add_bytes(y, output * axis.y_stride);
  }
  const index_t group = channel / static_cast<Index>(layer.out_channels);
  x = add_bytes(x, group * layer.in_channels * layer.x_channel_stride);
  weight = add_bytes(weight, channel * layer.weight_out_stride);
  const double weight_scale = kIsInteger<W> ? 1 : scales.of_weight(by_channel, channel);

  index_t sum = 0;
  bool has_nan = false;
  for (const DirectTap<kRank>* tap = taps; tap < taps + layer.taps; ++tap) {
    const bool inside = meets_sample(layer, first, *tap);
    const X* sample = add_bytes(x, x_offset(layer, *tap));
    const W* factor = add_bytes(weight, tap->weight_offset);
    for (int c = 0; c < layer.in_channels; ++c) {
      const X element = load_or_zero(sample, inside);
      has_nan |= is_nan_operand(*factor) || is_nan_operand(element);
      const int a = layer.weight_encoding.value_of(*factor, weight_scale);
      const int b = layer.x_encoding.value_of(element, scales.x);
      const int index =
          layer.weight_encoding.index_of(a) * kTableSide + layer.x_encoding.index_of(b);
      const unsigned high = sizeof(Entry) == 4 ? planes[kPlaneEntries + index] : 0;
      const index_t entry = static_cast<Entry>(planes[index] | high << 16);
      sum += layer.weight_encoding.negates(a) == layer.x_encoding.negates(b) ? entry : -entry;
      sample = add_bytes(sample, layer.x_channel_stride);
      factor = add_bytes(factor, layer.weight_in_stride);
    }
  }
  const double divisor = has_nan ? not_a_number<double>() : scales.x * weight_scale;
  *add_bytes(y, channel * layer.y_channel_stride) =
      result_of(sum, divisor, layer.epilogue.load_bias(bias, channel));
}

}  // namespace cuconv
