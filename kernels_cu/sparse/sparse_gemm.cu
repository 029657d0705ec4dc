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

template <typename MmaPolicy, typename Y, typename Op, typename Copy, int kChannelRun,
          int kMinBlocks, int kStages>
__global__ __launch_bounds__(MmaPolicy::Tile::kThreads, kMinBlocks) void sparse_gemm(
    const typename MmaPolicy::Left* __restrict__ x, const unsigned char* __restrict__ weights,
    const Y* __restrict__ bias, const Y* __restrict__ residual, Y* __restrict__ y,
    const int* __restrict__ turns, const int* __restrict__ records,
    const __grid_constant__ SparseLayer layer) {
  using Tile = typename MmaPolicy::Tile;
  constexpr int kTilesABand = kBandRows / Tile::kRows;
  constexpr int kBatch = lesser(MmaPolicy::kBatch, Copy::kMmaSteps);
  // Blocks that gather the same rows are neighbours, and so find them in the cache.
  unsigned tile = blockIdx.x;
  const unsigned column_tile = layer.column_tiles.peel(tile);
  const Record<const int> record{
      add_strides(records, turns[tile / kTilesABand], layer.record_stride), layer.mask_words};
  const unsigned first_row = tile % kTilesABand * Tile::kRows;

  GatherLoader<MmaPolicy, Copy> loader(x, weights, record, layer, first_row, column_tile);
  MmaPolicy policy;
  run_stages<kStages, MmaPolicy::kWarpgroups, MmaPolicy::kAsync>(
      loader, [&](unsigned, int stage, int mma_steps) {
        if (mma_steps > 0) {
#pragma unroll
          for (int mma_step = 0; mma_step < Copy::kMmaSteps; mma_step += kBatch) {
            policy.template add<kBatch>(loader.rows(stage), loader.columns(stage), mma_step);
          }
        }
      });

  const auto& accumulators = policy.result();
  const RowWriter<Y, typename MmaPolicy::Sum, Tile, kChannelRun, Op> writer(
      y, bias, residual, record.order + first_row, layer, column_tile);
  writer.store(accumulators);
  writer.mend(accumulators, loader);
}

}  // namespace cuconv
