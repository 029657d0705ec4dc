// Begins an operand's `Scale` (pipeline/scale.cuh) with the range of every `step`-th of its tiles.
//
// Mapping  kRangeBlocks blocks take those tiles in turn, and each writes a range of its own.
// Cost     One read of the tiles.
// Needs    Shared memory for a range from each warp. `partner` is the finished scale of the layer's
//          other operand, or null.
#include "layers/pipeline/repack_tile.cuh"
#include "layers/pipeline/scale.cuh"

namespace cuconv {

template <int kChannels, bool kChannelsInner, Boundary kBoundary>
__global__ __launch_bounds__(pipeline::kRepackThreads) void find_range(
    const float* __restrict__ operand, const pipeline::Scale* partner, pipeline::Scale* scale,
    const __grid_constant__ pipeline::TiledBox job, const unsigned tiles, const unsigned step) {
  using namespace pipeline;
  constexpr int kWarps = kRepackThreads / kWarp;
  Range range;
  for (unsigned index = blockIdx.x * step; index < tiles; index += kRangeBlocks * step) {
    const RepackTile<float, kChannels, 1, kChannelsInner, kBoundary> tile(operand, job, index);
#pragma unroll
    for (int i = 0; i < 4 * tile.kEach; ++i) {
      range.include(tile.vectors[i / 4].items[i % 4]);
    }
  }
  if (partner && !partner->fits) {
    range.include(not_a_number<float>());  // This operand is then not worth splitting.
  }
  range = range.of_warp();
  Range* const of_warps = shared_memory<Range>();
  if (lane() == 0) {
    of_warps[warp()] = range;
  }
  __syncthreads();
  range = of_warps[lane() % kWarps].of_warp();
  if (threadIdx.x == 0) {
    scale->ranges[blockIdx.x] = range;
    if (blockIdx.x == 0) {
      scale->inverse = partner ? partner->inverse : 1;
      scale->fits = true;
    }
  }
}

}  // namespace cuconv
