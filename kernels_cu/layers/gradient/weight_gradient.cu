// The gradient of a layer's weights, as a long sum (common/gemm/long_sum.cuh) over the positions:
//
//   dw[group][tap, c][o] = sum_i x[group][c][i * stride + tap * dilation - padding] *
//   g[group][o][i].
//
// Mapping  One block per tile and share. Each operand is staged as it lies, by rows or by terms.
// Cost     Each tap reads x again, from the cache.
// Needs    Shared memory for the stages and both operands' tables; fewer than 2^31 positions.
#include "layers/gradient/windows.cuh"

namespace cuconv {

template <typename Multiply, typename Left, typename Right, int kStages, int kMinBlocks>
__global__ __launch_bounds__(Multiply::Tile::kThreads, kMinBlocks) void weight_gradient(
    const typename Left::E* __restrict__ x, const typename Right::E* __restrict__ g,
    typename Multiply::Sum* __restrict__ partials, const __grid_constant__ LongSum sum,
    const __grid_constant__ typename Left::Layout x_layout,
    const __grid_constant__ typename Right::Layout g_layout) {
  using Rows = typename Left::Panel;
  using Columns = typename Right::Panel;
  constexpr int kThreads = Multiply::Tile::kThreads;
  const Share<typename Multiply::Tile> share(sum);
  unsigned char* const tables = after_panels<Rows, Columns, kStages>();
  const Left left(x, x_layout, share.item, share.first_row, tables);
  const Right right(g, g_layout, share.item, share.first_column, tables + Left::kTableBytes);
  left.template fill_table<kThreads>();
  right.template fill_table<kThreads>();
  __syncthreads();

  const auto fill = [&](unsigned step, unsigned rows, unsigned columns) {
    const unsigned first = (share.first_step + step) * Rows::kDepth;
    Stager<Columns, kThreads>::fetch(columns, right, first);
    Stager<Rows, kThreads>::fetch(rows, left, first);
  };
  Multiply multiply;
  add_panels<Rows, Columns, kStages>(multiply, share.steps, fill);
  share.store(partials, multiply.result(), sum);
}

}  // namespace cuconv
