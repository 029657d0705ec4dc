// A layer of any rank as a GEMM of output positions by output channels; see tiled_layer.cuh.
//
// Mapping  One block per tile of positions, tile of channels, phase, split and group. With kSplitK,
//          `y` takes the sums of each split, for reduce_partials.cu.
// Cost     Each sample of a halo is copied once and serves every tap of its box, so a step's
//          traffic is mostly its weights. Nothing is unfolded, even in shared memory.
// Needs    Weights from pack_weights.cu; shared memory for the stages in use; y overlaps no input.
#include "layers/halo_loader.cuh"
#include "layers/output_writer.cuh"

namespace cuconv {

template <typename MmaPolicy, typename Y, typename Op, typename Copy, int kRank, int kChannelRun,
          int kMinBlocks, int kStages, bool kSplitK>
__global__ __launch_bounds__(MmaPolicy::Tile::kThreads, kMinBlocks) void implicit_gemm(
    const typename MmaPolicy::Left* __restrict__ x, const unsigned char* __restrict__ weights,
    const Y* __restrict__ bias, const Y* __restrict__ residual,
    Select<kSplitK, typename MmaPolicy::Sum, Y>* __restrict__ y,
    const Phase<kRank>* __restrict__ phases, const TapBox<kRank>* __restrict__ boxes,
    const int* __restrict__ terms, const __grid_constant__ TiledLayer<kRank> layer) {
  using Tile = typename MmaPolicy::Tile;
  using Loader = HaloLoader<MmaPolicy, Copy, kRank, kStages>;
  using T = typename MmaPolicy::Sum;
  using Writer = OutputWriter<Select<kSplitK, T, Y>, T, Tile, kChannelRun, kRank, Op>;
  const Block<kRank> block = layer.locate(blockIdx.x, true, kSplitK);
  const Phase<kRank> phase = entry_of(phases, block.phase, layer.first_phase);

  Loader loader(x, weights, terms, boxes, phase, layer, block);
  gemm<MmaPolicy, kStages>(loader, [&](const typename Writer::ThreadAccumulators& accumulators) {
    Writer(y, bias, layer, block, residual).store(phase, accumulators);
  });
}

}  // namespace cuconv
