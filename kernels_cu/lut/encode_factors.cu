// Quantises x or the weights, and puts each term's factor in the place of each value:
//
//   encoded[position][group][term][channel] = factors[term][value - least].
//
// Mapping  One thread per cell of kCount channels, for all terms.
// Cost     One read of the operand, and a byte written for each term.
// Needs    Fewer than 2^31 cells. Channels past the last become zeros, whatever the factor of 0 is.
#include "lut/operand.cuh"

namespace cuconv {

constexpr int kFactorPitch = 2 * kTableSide;

template <typename E, int kRank, int kCount>
__global__ __launch_bounds__(kItemThreads) void encode_factors(
    const E* __restrict__ source, Vector<unsigned char, kCount>* __restrict__ encoded,
    const unsigned char* __restrict__ factors, const double* __restrict__ by_channel,
    const Scales scales, const int terms, const __grid_constant__ Operand<kRank> operand) {
  if (item_index() >= operand.items) {
    return;
  }
  unsigned position = item_index();
  const unsigned cell = operand.cells.peel(position);
  encoded += index_t{position} * terms * operand.cells.value + cell;
  const unsigned group = operand.groups.peel(position);
  int values[kCount];
  operand.read(values, source, scales, by_channel, position, group, cell);

  const int channels_left = operand.channels - cell * kCount;
  factors -= operand.encoding.least;
  for (int term = 0; term < terms; ++term, factors += kFactorPitch) {
    Vector<unsigned char, kCount> bytes;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      bytes.items[i] = load_or_zero(factors + values[i], i < channels_left);
    }
    store_whole(encoded + index_t{term} * operand.cells.value, bytes);
  }
}

}  // namespace cuconv
