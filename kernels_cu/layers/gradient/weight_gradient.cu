// The gradient of a layer's weights, as a weight-gradient GEMM (common/gemm/wgrad_gemm.cuh) over
// the positions:
//
//   dw[tap, c][o] = sum_i x[c][i * stride + tap * dilation - padding] * g[o][i],  in each group.
//
// Mapping  One block per tile and split. Each operand is staged as it lies, by rows or by terms.
// Cost     Each tap reads x again, from the cache.
// Needs    Shared memory for the stages and both operands' tables; fewer than 2^31 positions.
//          As the fallback of im2col_gradient.cu it has a `skip`, which is otherwise null.
#include "layers/gradient/windows.cuh"

namespace cuconv {

template <typename MmaPolicy, typename Left, typename Right, int kStages, int kMinBlocks>
__global__ __launch_bounds__(MmaPolicy::Tile::kThreads, kMinBlocks) void weight_gradient(
    const typename Left::E* __restrict__ x, const typename Right::E* __restrict__ g,
    typename MmaPolicy::Sum* __restrict__ partials, const bool* skip,
    const __grid_constant__ WgradGemm sum, const __grid_constant__ typename Left::Layout x_layout,
    const __grid_constant__ typename Right::Layout g_layout) {
  using Rows = typename Left::Panel;
  using Columns = typename Right::Panel;
  constexpr int kThreads = MmaPolicy::Tile::kThreads;
  if (skip && *skip) {
    return;
  }
  const SplitKBlock<typename MmaPolicy::Tile> split(sum);
  unsigned char* const tables = after_panels<Rows, Columns, kStages>();
  const Left left(x, x_layout, split.item, split.first_row, tables);
  const Right right(g, g_layout, split.item, split.first_column, tables + Left::kTableBytes);
  left.template fill_table<kThreads>();
  right.template fill_table<kThreads>();
  __syncthreads();

  const auto fill = [&](unsigned step, unsigned rows, unsigned columns) {
    const unsigned first = (split.first_step + step) * Rows::kDepth;
    Stager<Columns, kThreads>::fetch(columns, right, first);
    Stager<Rows, kThreads>::fetch(rows, left, first);
  };
  MmaPolicy policy;
  add_panels<Rows, Columns, kStages>(policy, split.steps, fill);
  split.store_transposed(partials, policy.result(), sum);
}

}  // namespace cuconv
