// Quantises x and the weights, and puts each term's factor in the place of each value:
//
//   encoded[position][group][term][channel] = factors[term][value - least].
//
// Mapping  One thread per vector of kCount channels, for all terms: the weights' vectors, then x's.
//          A fast layer waits for the host, so the two share a launch.
// Cost     One read of each operand, and a byte written for each term.
// Needs    Fewer than 2^31 vectors in each. Channels past the last become zeros, whatever the
//          factor of 0 is.
#include "common/block_flags.cuh"
#include "lut/operand.cuh"

namespace cuconv {

constexpr int kFactorPitch = 2 * kTableSide;

// Returns whether the vector held a NaN.
template <typename E, int kRank, int kCount>
__device__ inline bool encode_vector(const E* source, Vector<unsigned char, kCount>* encoded,
                                     const unsigned char* factors, const double* by_channel,
                                     const Scales& scales, int terms, const Operand<kRank>& operand,
                                     unsigned position) {
  const unsigned vector = operand.vectors.peel(position);
  encoded += index_t{position} * terms * operand.vectors.value + vector;
  const unsigned group = operand.groups.peel(position);
  int values[kCount];
  const bool has_nan = operand.read(values, source, scales, by_channel, position, group, vector);

  const int channels_left = operand.channels - vector * kCount;
  factors -= operand.encoding.least;
  for (int term = 0; term < terms; ++term, factors += kFactorPitch) {
    Vector<unsigned char, kCount> bytes;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      bytes.items[i] = load_or_zero(factors + values[i], i < channels_left);
    }
    store_whole(encoded + index_t{term} * operand.vectors.value, bytes);
  }
  return has_nan;
}

// `encoded` and `factors` hold those of x, and then those of the weights.
template <typename X, typename W, int kRank, int kCount>
__global__ __launch_bounds__(kItemThreads) void encode_factors(
    const X* __restrict__ x, const W* __restrict__ weights,
    Vector<unsigned char, kCount>* __restrict__ encoded, const unsigned char* __restrict__ factors,
    bool* __restrict__ nan_flags, const double* __restrict__ by_channel, const Scales scales,
    const int terms, const __grid_constant__ Operand<kRank> of_x,
    const __grid_constant__ Operand<kRank> of_weights) {
  const index_t item = item_index();
  bool has_nan = false;
  if (item < of_weights.items) {
    has_nan = encode_vector(weights, encoded + of_x.items * terms, factors + terms * kFactorPitch,
                            by_channel, scales, terms, of_weights, item);
  } else if (item < of_weights.items + of_x.items) {
    has_nan = encode_vector(x, encoded, factors, by_channel, scales, terms, of_x,
                            item - of_weights.items);
  }
  if constexpr (!kIsInteger<X>) {
    set_block_flag(nan_flags, has_nan);
  }
}

}  // namespace cuconv
