// Puts a layer's weights in the order that its GEMM reads them:
//
//   packed[group][column tile][chunk][k-step][column][word],   with zeros past the last channels.
//
// Split floats have a second matrix of low parts in each k-step (operands.cuh).
//
// Mapping  One thread per word.
// Cost     One scattered read of the weights.
// Needs    A source for each word of one chunk's k-steps.
#include "common/divisor.cuh"
#include "common/gemm/tile.cuh"
#include "common/items.cuh"
#include "common/split_float.cuh"

namespace cuconv {

// cuconv/_primitives/packing.py fills these structs. Offsets and strides count elements.
struct WordSource {
  index_t tap_offset;
  index_t channel;  // This counts from the chunk's first channel. A filler lies past all channels.
};

struct Packing {
  index_t words;
  index_t group_stride;
  index_t out_stride;
  index_t in_stride;
  int in_channels;
  int out_channels;
  int chunk_channels;
  Divisor mma_steps;
  Divisor chunks;
  Divisor column_tiles;
};

template <typename E, int kColumns, int kChannelRun, bool kTf32, bool kSplit, bool kForWarpgroups>
__global__ __launch_bounds__(kItemThreads) void pack_weights(
    const E* __restrict__ w, Vector<E, kWordElements<E>>* __restrict__ packed,
    const WordSource* __restrict__ sources, const __grid_constant__ Packing packing) {
  const index_t item = item_index();
  if (item >= packing.words) {
    return;
  }
  unsigned group = item / (kColumns * kMmaStepWords);
  const unsigned mma_step = packing.mma_steps.peel(group);
  const unsigned chunk = packing.chunks.peel(group);
  const unsigned column_tile = packing.column_tiles.peel(group);

  const int column = item / kMmaStepWords % kColumns;
  const int out = column_tile * kColumns +
                  result_column<kChannelRun>(column % 8 / 2, column / 8 * 2 + column % 2);
  const unsigned swizzle = kSplit && kForWarpgroups ? column & 4 : 0;
  const WordSource source =
      sources[index_t{mma_step} * kMmaStepWords + (threadIdx.x % kMmaStepWords ^ swizzle)];
  const index_t first = index_t{chunk} * packing.chunk_channels + source.channel;
  w += group * packing.group_stride + out * packing.out_stride + source.tap_offset;

  Vector<E, kWordElements<E>> word;
#pragma unroll
  for (int i = 0; i < kWordElements<E>; ++i) {
    word.items[i] = load_or_zero(w + (first + i) * packing.in_stride,
                                 out < packing.out_channels && first + i < packing.in_channels);
  }
  if constexpr (kSplit) {
    constexpr int kPartWords = kColumns * kMmaStepWords;
    packed += item / kPartWords * kPartWords;
    float& low = packed[item + kPartWords].items[0];
    (kForWarpgroups ? split_float : split_finite)(word.items[0], word.items[0], low);
  } else if constexpr (kTf32) {
    word.items[0] = to_tf32(word.items[0]);
  }
  packed[item] = word;
}

}  // namespace cuconv
