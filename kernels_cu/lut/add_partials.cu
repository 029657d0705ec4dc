// Adds up the splits and the planes of table_lookup.cu in 64 bits, and stores the layer's result.
//
// Mapping  One thread per row of a tile.
// Cost     Bound by memory.
// Needs    partials[plane][tile][split][column][row], for the tiles from `first_tile` on.
#include "common/epilogue.cuh"
#include "lut/codes.cuh"

namespace cuconv {

template <int kRank>
struct Totals {
  Sides<kRank> sides;  // The strides are those of y.
  index_t plane_size;
  Epilogue epilogue;
  int planes;
  int splits;
  Divisor tile_rows;
  bool channels_are_rows;
};

template <typename Y, int kRank>
__global__ __launch_bounds__(kItemThreads) void add_partials(
    const int* __restrict__ partials, const Y* __restrict__ bias, Y* __restrict__ y,
    const double* __restrict__ by_channel, const Scales scales, const unsigned first_tile,
    const unsigned tiles, const __grid_constant__ Totals<kRank> totals) {
  const Side<kRank>& rows = totals.sides.rows;
  const Side<kRank>& columns = totals.sides.columns;
  const unsigned tile_rows = totals.tile_rows.value;
  unsigned tile = item_index();
  const unsigned row_in_tile = totals.tile_rows.peel(tile);
  const TilePlace place = totals.sides.locate(first_tile + tile);
  const unsigned row = place.row_tile * tile_rows + row_in_tile;
  if (tile >= tiles || row >= rows.count) {
    return;
  }

  index_t sums[kTileColumns] = {};
  for (int plane = 0; plane < totals.planes; ++plane) {
    const int* split_sums = partials + plane * totals.plane_size +
                            index_t{tile} * totals.splits * kTileColumns * tile_rows + row_in_tile;
    for (int split = 0; split < totals.splits; ++split, split_sums += kTileColumns * tile_rows) {
#pragma unroll
      for (int i = 0; i < kTileColumns; ++i) {
        sums[i] += index_t{split_sums[i * tile_rows]} * (1 << 16 * plane);
      }
    }
  }

  y = add_bytes(y, place.group * rows.group_stride + rows.walk.offset(row));
#pragma unroll
  for (int i = 0; i < kTileColumns; ++i) {
    const unsigned column = place.column_tile * kTileColumns + i;
    if (column < columns.count) {
      const index_t channel = totals.channels_are_rows ? place.group * rows.count + row
                                                       : place.group * columns.count + column;
      *add_bytes(y, columns.walk.offset(column)) =
          result_of(sums[i], divisor_of<Y>(scales, by_channel, channel),
                    totals.epilogue.load_bias(bias, channel));
    }
  }
}

}  // namespace cuconv
