// What table_lookup.cu reads and writes.
//
// It sees a layer as  sums[row][column] = sum_k table[picking[column][k]][streamed[row][k]],  where
// one operand is x and the other the weights. A *step* is eight channels k under one tap.
#pragma once

#include "common/divisor.cuh"
#include "lut/numbers.cuh"

namespace cuconv {

constexpr int kStepCodes = 8;
constexpr int kTileColumns = 8;

// A code is an index into the table. With signs it has a second byte, which turns the signed byte 1
// into its sign by exclusive or.
template <bool kSigns>
using Code = Select<kSigns, unsigned short, unsigned char>;
constexpr unsigned kNegation = 0xfe;

// An operand is re-encoded as [group][vector of channels][position] of these.
template <bool kSigns>
using CodeVector = Vector<Code<kSigns>, kStepCodes>;

// Maps an index, which runs over several axes, to an offset.
template <int kRank>
struct Walk {
  index_t strides[kRank];
  Divisor extents[kRank];

  __device__ index_t offset(unsigned index) const {
    index_t sum = 0;
#pragma unroll
    for (int axis = kRank - 1; axis > 0; --axis) {
      sum += extents[axis].peel(index) * strides[axis];
    }
    return sum + index * strides[0];
  }
};

// The rows or the columns, in one array.
template <int kRank>
struct Side {
  Walk<kRank> walk;
  index_t group_stride;
  unsigned count;
  Divisor tiles;
};

struct TilePlace {
  unsigned group;
  unsigned row_tile;
  unsigned column_tile;
};

template <int kRank>
struct Sides {
  Side<kRank> rows;
  Side<kRank> columns;

  // Tiles that stream the same rows are neighbours, and so find them in the cache.
  __device__ TilePlace locate(unsigned tile) const {
    const unsigned column_tile = columns.tiles.peel(tile);
    const unsigned row_tile = rows.tiles.peel(tile);
    return {tile, row_tile, column_tile};
  }
};

// Offsets count vectors.
struct Step {
  unsigned streamed;
  unsigned picking;
  unsigned channels;  // Any further channels only fill the vector up, and add nothing.
};

// Steps run as [vector of channels][tap], since a vector's taps read nearly the same samples.
template <int kRank>
struct Stepping {
  Divisor taps[kRank];
  unsigned tap_strides[kRank];  // These strides are those of x, and count vectors.
  unsigned vector_stride;
  unsigned steps;
  bool streams_weights;
};

}  // namespace cuconv
