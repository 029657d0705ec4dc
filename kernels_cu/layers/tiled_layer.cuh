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
// Where tiles are too few to fill the card, the chunks are cut into *shares*, each with a block.
//
// cuconv/_layers/gpu/structs.py fills these structs and must match them field for field. Strides
// and offsets count bytes.
#pragma once

#include "common/divisor.cuh"
#include "common/gemm/operands.cuh"

namespace cuconv {

struct TiledAxis {
  index_t n;
  index_t tile_step;  // Samples from one tile to the next.
  index_t halo_step;  // Samples from one copy to the next.
  index_t x_stride;
  index_t y_stride;
  Divisor halo;  // Copies.
  Divisor tiles;
  unsigned tile_outputs;
  unsigned row_mask;
  unsigned row_shift;
};

template <int kRank>
struct Phase {
  index_t y_offset;
  unsigned whole_tiles[kRank];
  unsigned rest[kRank];  // The outputs of the tile after those. Phases differ by at most one.
  int first_box;
  int boxes;
};

template <int kRank>
struct TapBox {
  index_t origin[kRank];  // Of the first tile's halo.
  int first_slice;
  int slices;
};

// A stage begins with its terms.
struct StageLayout {
  int bytes;
  int weights;  // Where they begin.
  int halo;
  int position_pitch;  // Between copies along the axes.
  int cell_pitch;      // Between cells of channels.
  int share_pitch;     // Between the cells of one thread.
  int zeros;           // One cell, after all the stages.
};

// What one block computes.
template <int kRank>
struct Block {
  unsigned column_tile;
  unsigned group;
  unsigned phase;
  unsigned share;
  unsigned tile[kRank];
};

template <int kRank>
struct TiledLayer {
  TiledAxis axes[kRank];
  RowOffsets<index_t> y_rows;
  RowOffsets<int> halo_rows;
  StageLayout stage;
  index_t x_channel_stride;
  index_t x_share_stride;  // Between the cells of one thread.
  index_t x_chunk_stride;
  index_t y_channel_stride;
  index_t bias_stride;
  index_t y_share_stride;
  int in_channels;  // Of a group.
  int out_channels;
  int chunk_channels;
  int slices;  // Of one chunk, over all boxes of all phases.
  Divisor column_tiles;
  Divisor groups;
  Divisor phases;
  Divisor shares;
  Divisor chunks;     // Of a share.
  Divisor positions;  // Of the halo's copies.
  Divisor sharers;    // The threads that copy the cells of one position.
  bool channels_inner;
  bool has_bias;

  // Blocks that read the same samples are neighbours, and so find them in the cache.
  __device__ Block<kRank> locate(unsigned index, bool one_phase, bool is_shared = false) const {
    Block<kRank> block;
    block.column_tile = column_tiles.peel(index);
    block.phase = one_phase ? phases.peel(index) : 0;
    block.share = is_shared ? shares.peel(index) : 0;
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
