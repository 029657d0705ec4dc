// A block of rows of a least-squares problem: each term's value at one time, and then y there.
//
// Mapping  One thread per element. Rows run through the outputs of one signal after another.
// Cost     One cached load a factor. Factoring the block takes far longer.
// Needs    `depth` factors a term; a contiguous matrix of terms + 1 columns.
#include "volterra/signals.cuh"

namespace cuconv {

template <typename X, typename Y, typename T, int kRank, int kThreads>
__global__ __launch_bounds__(kThreads) void design_matrix(
    const X* x, const Y* y, T* __restrict__ matrix, const Factor* __restrict__ factors,
    const __grid_constant__ Signals<kRank> signals, int terms, int depth, index_t first_row,
    index_t rows) {
  const index_t element = index_t{blockIdx.x} * kThreads + threadIdx.x;
  if (element >= rows * (terms + 1)) {
    return;
  }
  const int term = element % (terms + 1);
  const index_t row = first_row + element / (terms + 1);
  unsigned member = row / signals.m;
  signals.take_member(member, x, y);
  const auto samples = signals.template samples<T>(x, row % signals.m);
  if (term == terms) {
    matrix[element] = convert<T>(y[samples.now * signals.y_stride]);
    return;
  }
  T product = convert<T>(1.0f);
  for (int i = 0; i < depth; ++i) {
    const Factor factor = factors[index_t{term} * depth + i];
    product = product * factor_value(factor.kind(), samples[-factor.lag()]);
  }
  matrix[element] = product;
}

}  // namespace cuconv
