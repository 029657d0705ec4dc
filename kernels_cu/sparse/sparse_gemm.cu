// y[q] = bias + sum_j x[neighbors[j][q]] @ weights[j],  as one GEMM whose k runs over taps and
// channels. A schedule (schedule.cuh) says which rows there are, and what they gather.
//
// Mapping  One block per tile of rows and of channels. Each output is summed by one thread, in the
//          order of the taps, and written once.
// Cost     Each pair's input row, and a tap's weights for each tile that has the tap, come from the
//          L2 cache. Tall tiles fetch fewer weights, and short ones multiply fewer zeros.
// Needs    Weights from pack_weights.cu; shared memory for kStages stages; y overlaps no input.
#include "sparse/row_writer.cuh"

namespace cuconv {

template <typename Multiply, typename Y, typename Copy, int kChannelRun, int kMinBlocks,
          int kStages>
__global__ __launch_bounds__(Multiply::Tile::kThreads, kMinBlocks) void sparse_gemm(
    const typename Multiply::Left* __restrict__ x, const unsigned char* __restrict__ weights,
    const Y* __restrict__ bias, Y* __restrict__ y, const int* __restrict__ turns,
    const int* __restrict__ records, const __grid_constant__ SparseLayer layer) {
  using Tile = typename Multiply::Tile;
  constexpr int kTilesABand = kBandRows / Tile::kRows;
  constexpr int kBatch = lesser(Multiply::kBatch, Copy::kSlices);
  // Blocks that gather the same rows are neighbours, and so find them in the cache.
  unsigned tile = blockIdx.x;
  const unsigned column_tile = layer.column_tiles.peel(tile);
  const Record<const int> record{
      add_strides(records, turns[tile / kTilesABand], layer.record_stride), layer.mask_words};
  const unsigned first_row = tile % kTilesABand * Tile::kRows;

  GatherLoader<Multiply, Copy> loader(x, weights, record, layer, first_row, column_tile);
  Multiply multiply;
  pipeline<kStages, Multiply::kWarpGroups, Multiply::kAsync>(
      loader, [&](unsigned, int stage, int slices) {
        if (slices > 0) {
#pragma unroll
          for (int slice = 0; slice < Copy::kSlices; slice += kBatch) {
            multiply.template add<kBatch>(loader.rows(stage), loader.columns(stage), slice);
          }
        }
      });

  const auto& sums = multiply.result();
  const RowWriter<Y, typename Multiply::Sum, Tile, kChannelRun> writer(
      y, bias, record.order + first_row, layer, column_tile);
  writer.store(sums);
  writer.mend(sums, loader);
}

}  // namespace cuconv
