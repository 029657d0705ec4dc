// A layer whose table is  sum_r scale_r * outer(u_r, v_r),  as products of bytes on tensor cores.
//
// With operands from encode_factors.cu it is an ordinary layer (layers/tiled_layer.cuh) with a
// stretch of channels for each term r. Each step's 32-bit sums are scaled into 64-bit totals.
//
// Mapping  One block per tile of positions, tile of channels and group.
// Cost     That of an int8 layer with as many times the channels as there are terms.
// Needs    No chunk of channels spans two terms. kKinds has a bit for each `Term::kind` in use.
#include "layers/halo_loader.cuh"
#include "layers/output_writer.cuh"
#include "lut/numbers.cuh"

namespace cuconv {

// The term to which one chunk of channels belongs.
struct Term {
  int scale;
  int kind;  // 1 if the factors of x are unsigned, plus 2 if those of the weights are.
};

template <int kKind, typename Tile>
using BytePolicy = TensorCores<Select<kKind & 1, unsigned char, signed char>,
                               Select<kKind / 2, unsigned char, signed char>, int, Tile>;

template <int kKinds, int kKind = 0, typename Tile, typename Loader>
__device__ __forceinline__ void add_step(Accumulators<index_t, Tile>& totals, const Loader& loader,
                                         int stage, int mma_steps, const Term& term) {
  if constexpr (kKinds >> kKind & 1) {
    if (kKinds == 1 << kKind || term.kind == kKind) {
      BytePolicy<kKind, Tile> policy;
      multiply_mma_steps(policy, loader, stage, 0, mma_steps);
#pragma unroll
      for (int i = 0; i < totals.kRows; ++i) {
#pragma unroll
        for (int j = 0; j < totals.kColumns; ++j) {
          totals.at(i, j) += index_t{policy.result().at(i, j)} * term.scale;
        }
      }
    }
  }
  if constexpr (kKind < 3) {
    add_step<kKinds, kKind + 1>(totals, loader, stage, mma_steps, term);
  }
}

template <typename Tile, int kKinds, typename Y, typename Copy, int kRank, int kChannelRun,
          int kMinBlocks, int kStages>
__global__ __launch_bounds__(Tile::kThreads, kMinBlocks) void factored_gemm(
    const signed char* __restrict__ x, const unsigned char* __restrict__ weights,
    const Y* __restrict__ bias, Y* __restrict__ y, const TapBox<kRank>* __restrict__ boxes,
    const int* __restrict__ word_terms, const Term* __restrict__ terms,
    const double* __restrict__ by_channel, const Scales scales,
    const __grid_constant__ TiledLayer<kRank> layer) {
  const Block<kRank> block = layer.locate(blockIdx.x, true);
  HaloLoader<BytePolicy<0, Tile>, Copy, kRank, kStages> loader(x, weights, word_terms, boxes,
                                                               layer.first_phase, layer, block);
  Accumulators<index_t, Tile> totals;
  run_stages<kStages>(loader, [&](unsigned step, int stage, int mma_steps) {
    add_step<kKinds>(totals, loader, stage, mma_steps, terms[layer.chunks.peel(step)]);
  });

  if constexpr (kIsInteger<Y>) {
    OutputWriter<Y, index_t, Tile, kChannelRun, kRank>(y, bias, layer, block)
        .store(layer.first_phase, totals);
  } else {
    Accumulators<double, Tile> scaled;
#pragma unroll
    for (int j = 0; j < totals.kColumns; ++j) {
      const int channel = block.column_tile * Tile::kColumns + Tile::warp_column() +
                          result_column<kChannelRun>(quad_member(), j);
      const double divisor =
          divisor_of<Y>(scales, by_channel,
                        block.group * layer.out_channels + lesser(channel, layer.out_channels - 1));
#pragma unroll
      for (int i = 0; i < totals.kRows; ++i) {
        scaled.at(i, j) = totals.at(i, j) / divisor;
      }
    }
    OutputWriter<Y, double, Tile, kChannelRun, kRank>(y, bias, layer, block)
        .store(layer.first_phase, scaled);
  }
}

}  // namespace cuconv
