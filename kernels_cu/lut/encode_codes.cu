// Quantises x or the weights into the cells of codes.cuh.
//
// Mapping  One thread per cell.
// Cost     One read of the operand.
// Needs    Fewer than 2^31 cells.
#include "lut/codes.cuh"
#include "lut/operand.cuh"

namespace cuconv {

template <typename E, int kRank, bool kSigns>
__global__ __launch_bounds__(kItemThreads) void encode_codes(
    const E* __restrict__ source, CodeCell<kSigns>* __restrict__ cells,
    const double* __restrict__ by_channel, const Scales scales,
    const __grid_constant__ Operand<kRank> operand) {
  if (item_index() >= operand.items) {
    return;
  }
  unsigned group = item_index();
  const unsigned position = operand.positions.peel(group);
  const unsigned cell = operand.cells.peel(group);
  int values[kStepCodes];
  operand.read(values, source, scales, by_channel, position, group, cell);

  CodeCell<kSigns> codes;
#pragma unroll
  for (int k = 0; k < kStepCodes; ++k) {
    const unsigned sign = operand.encoding.negates(values[k]) ? kNegation : 0;
    codes.items[k] = operand.encoding.index_of(values[k]) | sign << 8;
  }
  store_whole(cells + item_index(), codes);
}

}  // namespace cuconv
