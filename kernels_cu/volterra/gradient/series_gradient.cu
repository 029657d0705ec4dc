// The gradient of each coefficient of a dense series, as a weight-gradient GEMM
// (common/gemm/wgrad_gemm.cuh):
//
//   dc[column][last] = sum_n g[n] * conj(product of the column's factors at n) * conj(last factor).
//
// Mapping  One block per tile and split. A step is a run of outputs of one signal. The products are
//          made as they are staged, and serve all the tile's last factors.
// Cost     One load from the L1 cache for each factor of each row of a panel.
// Needs    Tables filled up to whole tiles; shared memory for the stages.
#include "common/gemm/wgrad_gemm.cuh"
#include "volterra/signals.cuh"

namespace cuconv {

// Each element is `scale(term)` times the conjugates of its row's kWidth `factors`.
template <typename Panel, int kThreads, int kWidth, typename X, typename Scale>
__device__ __forceinline__ void stage_products(unsigned origin, const Factor* factors,
                                               const Samples<typename Panel::Element, X>& samples,
                                               int terms, const Scale& scale) {
  using T = typename Panel::Element;
  using Own = Portion<Panel, kThreads>;
  static_assert(Own::kTermCount == 1, "a warp covers the terms of a step");
  if (!Own::exists()) {
    return;
  }
  const int term = Own::first_term();
  const T first = term < terms ? scale(term) : T{};
  factors += Own::first_row() * kWidth;
#pragma unroll 4
  for (int j = 0; j < Own::kRowCount; ++j) {
    T product = first;
#pragma unroll
    for (int level = 0; level < kWidth; ++level) {
      const Factor factor = load_or_zero(factors + j * kWidth + level);
      const T sample = samples.at_if(term - factor.lag(), term < terms);
      product = factor.kind() == Factor::kOne ? product : product * conjugate_if(true, sample);
    }
    *shared_at<T>(Own::address(origin, 0, j)) = product;
  }
}

// `g` takes the place of y in `signals`. Each signal has `signal_steps` steps.
template <typename X, typename G, typename MmaPolicy, int kRank, int kWidth, int kMinBlocks>
__global__ __launch_bounds__(MmaPolicy::Tile::kThreads, kMinBlocks) void series_gradient(
    const X* __restrict__ x, const G* __restrict__ g, const Factor* __restrict__ columns,
    const Factor* __restrict__ lasts, typename MmaPolicy::Sum* __restrict__ partials,
    const __grid_constant__ WgradGemm sum, const __grid_constant__ Signals<kRank> signals,
    const Divisor signal_steps) {
  using T = typename MmaPolicy::Sum;
  using Tile = typename MmaPolicy::Tile;
  using Left = RowPanel<T, Tile::kRows>;
  using Right = RowPanel<T, Tile::kColumns>;
  const SplitKBlock<Tile> split(sum);
  const auto fill = [&](unsigned step, unsigned left, unsigned right) {
    unsigned member = split.first_step + step;
    const index_t first = index_t{signal_steps.peel(member)} * Left::kDepth;
    const X* own_x = x;
    const G* own_g = g;
    signals.take_member(member, own_x, own_g);
    const auto samples = signals.template samples<T>(own_x, first);
    const int terms = clamp_to(signals.m - first, Left::kDepth);
    stage_products<Left, Tile::kThreads, kWidth>(
        left, columns + index_t{split.first_row} * kWidth, samples, terms,
        [&](int term) { return convert<T>(own_g[(first + term) * signals.y_stride]); });
    stage_products<Right, Tile::kThreads, 1>(right, lasts + split.first_column, samples, terms,
                                             [](int) { return convert<T>(1.0f); });
  };
  MmaPolicy policy;
  add_panels<Left, Right, 2>(policy, split.steps, fill);
  split.store(partials, policy.result(), sum);
}

}  // namespace cuconv
