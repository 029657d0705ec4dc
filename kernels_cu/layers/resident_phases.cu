// A strided transposed layer with few input channels; see tiled_layer.cuh.
//
// Mapping  One block per tile of positions, tile of channels and group. It stages one halo and the
//          weights of every phase, and then multiplies and stores phase after phase.
// Cost     Bound by the stores. With kPaired, two phases that interleave along a contiguous axis
//          are stored together; each alone would write every sector of memory by halves.
// Needs    One chunk; one box a phase, all with the same origin; otherwise as implicit_gemm.cu.
#include "layers/halo_loader.cuh"
#include "layers/output_writer.cuh"

namespace cuconv {

template <typename MmaPolicy, typename Y, typename Op, typename Copy, int kRank, int kChannelRun,
          int kMinBlocks, bool kPaired>
__global__ __launch_bounds__(MmaPolicy::Tile::kThreads, kMinBlocks) void resident_phases(
    const typename MmaPolicy::Left* __restrict__ x, const unsigned char* __restrict__ weights,
    const Y* __restrict__ bias, const Y* __restrict__ residual, Y* __restrict__ y,
    const Phase<kRank>* __restrict__ phases, const TapBox<kRank>* __restrict__ boxes,
    const int* __restrict__ terms, const __grid_constant__ TiledLayer<kRank> layer) {
  using Tile = typename MmaPolicy::Tile;
  using Loader = HaloLoader<MmaPolicy, Copy, kRank, 1>;
  using Writer = OutputWriter<Y, typename MmaPolicy::Sum, Tile, kChannelRun, kRank, Op>;
  const Block<kRank> block = layer.locate(blockIdx.x, false);

  Loader loader(x, weights, terms, boxes, layer.first_phase, layer, block);
  TapBox<kRank> everything = layer.first_box;
  everything.mma_steps = layer.mma_steps;
  loader.begin(everything);
  loader.fetch_chunk(0, 0);
  const Writer writer(y, bias, layer, block, residual);
  wait_for_copies();
  __syncthreads();

  const auto sums_of = [&](const TapBox<kRank>& box) {
    MmaPolicy policy;
    multiply_mma_steps(policy, loader, 0, box.first_mma_step, box.first_mma_step + box.mma_steps);
    return policy.result();
  };
#pragma unroll 1
  for (unsigned phase = 0; phase < layer.phases.value; phase += kPaired ? 2 : 1) {
    const auto accumulators = sums_of(boxes[phase]);
    if constexpr (kPaired) {
      writer.store(phases[phase], accumulators, sums_of(boxes[phase + 1]));
    } else {
      writer.store(phases[phase], accumulators);
    }
  }
}

}  // namespace cuconv
