// The gradient of a sparse layer's weights, as a weight-gradient GEMM (common/gemm/wgrad_gemm.cuh)
// for each tap:
//
//   dw[tap][c][o] = sum_q x[neighbors[tap][q]][c] * g[q][o],   over the rows that have the tap.
//
// Mapping  One block per tap, tile and split of the output rows. A step of the split is a *stretch*
//          of rows. The block lists its pairs, in order, and multiplies only those.
// Cost     Both rows of each pair come from the L2 cache, once for each tile.
// Needs    Contiguous neighbours; shared memory for the stages and a `Pairs`.
#include "common/gemm/wgrad_gemm.cuh"

namespace cuconv {

constexpr int kStretchRows = 2048;

struct Pairs {
  int inputs[kStretchRows];
  unsigned short outputs[kStretchRows];  // Within the stretch.
  int of_warp[kWarp];
};

// cuconv/_sparse/algorithms/tap_gradient.py fills this. Strides count bytes.
struct Features {
  index_t row_stride;
  index_t channel_stride;
  index_t channels;
};

// One side of the pairs, as a source for common/gemm/stager.cuh.
template <typename Panel, typename Row>
struct ListedRows {
  using E = typename Panel::Element;
  static constexpr int kRun = Panel::kPieceRows;

  const E* first;
  const Features& features;
  unsigned first_channel;
  const Row* rows;
  unsigned count;

  __device__ Run<E> term(unsigned index) const {
    const bool present = index < count;
    return {add_strides(first, present ? rows[index] : 0, features.row_stride), present};
  }

  __device__ Run<E> run(const Run<E>& term, unsigned row) const {
    const unsigned channel = first_channel + row;
    return {add_strides(term.first, channel, features.channel_stride),
            term.present && channel < features.channels};
  }

  __device__ index_t row_stride() const {
    return features.channel_stride;
  }
};

// Lists the pairs among so many `neighbors`, and returns their number. It starts and ends with a
// barrier, so no thread is still at work on the last list.
template <int kThreads>
__device__ inline unsigned list_pairs(Pairs& pairs, const int* neighbors, int rows) {
  constexpr int kEach = kStretchRows / kThreads;
  const int first = warp() * kEach * kWarp + lane();
  int inputs[kEach];
  int found = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    inputs[i] = first + i * kWarp < rows ? neighbors[first + i * kWarp] : -1;
    found += inputs[i] >= 0;
  }
  found = sum_of_warp(found);
  if (lane() == 0) {
    pairs.of_warp[warp()] = found;
  }
  __syncthreads();

  unsigned place = 0;
  unsigned count = 0;
#pragma unroll
  for (unsigned other = 0; other < kThreads / kWarp; ++other) {
    place = other == warp() ? count : place;
    count += pairs.of_warp[other];
  }
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const unsigned lanes = __ballot_sync(kAllLanes, inputs[i] >= 0);
    if (inputs[i] >= 0) {
      const unsigned own = place + __popc(lanes & ((1u << lane()) - 1));
      pairs.inputs[own] = inputs[i];
      pairs.outputs[own] = first + i * kWarp;
    }
    place += __popc(lanes);
  }
  __syncthreads();
  return count;
}

template <typename MmaPolicy, typename Rows, typename Columns, int kStages, int kMinBlocks>
__global__ __launch_bounds__(MmaPolicy::Tile::kThreads, kMinBlocks) void tap_gradient(
    const typename Rows::Element* __restrict__ x, const typename Rows::Element* __restrict__ g,
    const int* __restrict__ neighbors, const index_t outputs,
    typename MmaPolicy::Sum* __restrict__ partials, const __grid_constant__ WgradGemm sum,
    const __grid_constant__ Features x_features, const __grid_constant__ Features g_features) {
  constexpr int kThreads = MmaPolicy::Tile::kThreads;
  const SplitKBlock<typename MmaPolicy::Tile> split(sum);
  Pairs& pairs = *reinterpret_cast<Pairs*>(after_panels<Rows, Columns, kStages>());
  MmaPolicy policy;
#pragma unroll 1
  for (unsigned stretch = split.first_step; stretch < split.first_step + split.steps; ++stretch) {
    const index_t first = index_t{stretch} * kStretchRows;
    const unsigned count = list_pairs<kThreads>(pairs, neighbors + split.item * outputs + first,
                                                clamp_to(outputs - first, kStretchRows));
    const ListedRows<Rows, int> left{x, x_features, split.first_row, pairs.inputs, count};
    const ListedRows<Columns, unsigned short> right{add_bytes(g, first * g_features.row_stride),
                                                    g_features, split.first_column, pairs.outputs,
                                                    count};
    const auto fill = [&](unsigned step, unsigned rows, unsigned columns) {
      Stager<Rows, kThreads>::fetch(rows, left, step * Rows::kDepth);
      Stager<Columns, kThreads>::fetch(columns, right, step * Rows::kDepth);
    };
    if (count > 0) {
      add_panels<Rows, Columns, kStages>(policy, (count - 1) / Rows::kDepth + 1, fill);
    }
  }
  split.store(partials, policy.result(), sum);
}

}  // namespace cuconv
