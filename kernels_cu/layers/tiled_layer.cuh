// What the GEMM kernels are told about a layer. Within one group of channels and one phase,
//
//   y[o][i] = bias[o] + sum_{c, j} w[o][c][j] * x[c][origin + i * stride + j * dilation],
//
// where i and j run over all axes, the batch among them. A forward layer has one phase, and a
// transposed one has one for each remainder of the output's position by the stride.
//
// A row of the GEMM is an output position i, and a column an output channel o. A tile of rows is a
// box of positions whose sides are powers of two, so each axis has its own bits of the row. One
// step of the main loop takes a chunk of channels c and a box of taps j. Its *halo*, the samples
// under all those taps, is staged once, and a table of terms says where each word of k lies in it.
// Where tiles are too few to fill the GPU, split-K gives each block a *split* of the chunks.
//
// cuconv/_layers/algorithms/gemm_structs.py fills these structs and must match them field for
// field. Strides and offsets count bytes.
#pragma once

#include "common/divisor.cuh"
#include "common/epilogue.cuh"
#include "common/gemm/operands.cuh"

namespace cuconv {

struct TiledAxis {
  index_t n;
  index_t tile_step;  // Samples from one tile to the next.
  index_t halo_step;  // Samples from one copy to the next.
  index_t x_stride;
  index_t y_stride;
  index_t phase_stride;  // Neighbours in y lie this far apart, whatever their phases.
  Divisor halo;          // The halo takes this many copies along the axis.
  Divisor tiles;
  unsigned whole_tiles;
  unsigned rest;    // The outputs of the tile after those.
  unsigned longer;  // A phase whose first output is before this one has one more.
  unsigned tile_outputs;
  unsigned row_mask;
  unsigned row_shift;
};

// Tables hold no lengths, so that layers of any size can share them.
template <int kRank>
struct Phase {
  unsigned first[kRank];  // The position of its first output.
  int first_box;
  int boxes;
};

template <int kRank>
struct TapBox {
  index_t origin[kRank];  // The first tile's halo begins here.
  int first_mma_step;
  int mma_steps;
};

// A stage begins with its terms.
struct StageLayout {
  int bytes;
  int weights;  // The weights and the halo begin at these offsets.
  int halo;
  int position_pitch;  // Copies along the axes lie this far apart.
  int vector_pitch;    // Vectors of channels lie this far apart.
  int thread_pitch;    // One thread's vectors lie this far apart.
  int zeros;           // One vector, after all the stages.
};

// An entry of a table whose first is also among the kernel's arguments. Most layers have only that
// one, and a block's first loads would otherwise queue behind other blocks' stores.
template <typename T>
__device__ inline T entry_of(const T* table, unsigned index, T first) {
  if (index > 0) {
    first = table[index];
  }
  return first;
}

// What one block computes.
template <int kRank>
struct Block {
  unsigned column_tile;
  unsigned group;
  unsigned phase;
  unsigned split;
  unsigned tile[kRank];
};

template <int kRank>
struct TiledLayer {
  TiledAxis axes[kRank];
  RowOffsets<index_t> y_rows;
  RowOffsets<int> halo_rows;
  StageLayout stage;
  Phase<kRank> first_phase;  // These are the first entries of their tables.
  TapBox<kRank> first_box;
  index_t x_channel_stride;
  index_t x_thread_stride;  // One thread's vectors lie this far apart.
  index_t x_chunk_stride;
  index_t y_channel_stride;
  Epilogue epilogue;
  index_t y_split_stride;
  int in_channels;  // The channels are those of one group.
  int out_channels;
  int chunk_channels;
  int mma_steps;  // One chunk has this many k-steps, over all boxes of all phases.
  Divisor column_tiles;
  Divisor groups;
  Divisor phases;
  Divisor splits;
  Divisor chunks;     // Each split has this many chunks.
  Divisor positions;  // The halo takes this many copies for each vector of channels.
  Divisor copiers;    // The threads that copy the vectors of one position.
  bool channels_inner;

  // Blocks that read the same samples are neighbours, and so find them in the cache.
  __device__ Block<kRank> locate(unsigned index, bool one_phase, bool is_split_k = false) const {
    Block<kRank> block;
    block.column_tile = column_tiles.peel(index);
    block.phase = one_phase ? phases.peel(index) : 0;
    block.split = is_split_k ? splits.peel(index) : 0;
    block.group = groups.peel(index);
#pragma unroll
    for (int axis = kRank - 1; axis > 0; --axis) {
      block.tile[axis] = axes[axis].tiles.peel(index);
    }
    block.tile[0] = index;
    return block;
  }
};

}  // namespace cuconv
