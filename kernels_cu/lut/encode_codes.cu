// Quantises x and the weights into the vectors of codes.cuh, and lists the steps that read them.
//
// Mapping  One thread per vector: the weights' vectors, then x's. A small layer waits for the host,
//          so the two share a launch.
// Cost     One read of each operand.
// Needs    Fewer than 2^31 vectors in each.
#include "common/block_flags.cuh"
#include "lut/codes.cuh"
#include "lut/operand.cuh"

namespace cuconv {

// Returns whether the vector held a NaN.
template <bool kSigns, typename E, int kRank>
__device__ inline bool encode_vector(const E* source, CodeVector<kSigns>* vectors,
                                     const double* by_channel, const Scales& scales,
                                     const Operand<kRank>& operand, unsigned item) {
  unsigned group = item;
  const unsigned position = operand.positions.peel(group);
  const unsigned vector = operand.vectors.peel(group);
  int values[kStepCodes];
  const bool has_nan = operand.read(values, source, scales, by_channel, position, group, vector);

  CodeVector<kSigns> codes;
#pragma unroll
  for (int k = 0; k < kStepCodes; ++k) {
    const unsigned sign = operand.encoding.negates(values[k]) ? kNegation : 0;
    codes.items[k] = operand.encoding.index_of(values[k]) | sign << 8;
  }
  store_whole(vectors + item, codes);
  return has_nan;
}

template <int kRank>
__device__ inline Step make_step(unsigned index, const Stepping<kRank>& stepping,
                                 const Operand<kRank>& of_x, const Operand<kRank>& of_weights) {
  const unsigned in_weights = of_x.items + index * of_weights.out_channels;
  unsigned in_x = 0;
#pragma unroll
  for (int a = kRank - 1; a > 0; --a) {
    in_x += stepping.taps[a].peel(index) * stepping.tap_strides[a];
  }
  in_x += index * stepping.vector_stride;
  const unsigned channels = of_x.channels - kStepCodes * index;
  return stepping.streams_weights ? Step{in_weights, in_x, channels}
                                  : Step{in_x, in_weights, channels};
}

// `vectors` holds those of x, and then those of the weights.
template <typename X, typename W, int kRank, bool kSigns>
__global__ __launch_bounds__(kItemThreads) void encode_codes(
    const X* __restrict__ x, const W* __restrict__ weights,
    CodeVector<kSigns>* __restrict__ vectors, Step* __restrict__ steps,
    bool* __restrict__ nan_flags, const double* __restrict__ by_channel, const Scales scales,
    const __grid_constant__ Operand<kRank> of_x, const __grid_constant__ Operand<kRank> of_weights,
    const __grid_constant__ Stepping<kRank> stepping) {
  const index_t item = item_index();
  if (item < stepping.steps) {
    steps[item] = make_step(item, stepping, of_x, of_weights);
  }
  bool has_nan = false;
  if (item < of_weights.items) {
    has_nan =
        encode_vector<kSigns>(weights, vectors + of_x.items, by_channel, scales, of_weights, item);
  } else if (item < of_weights.items + of_x.items) {
    has_nan = encode_vector<kSigns>(x, vectors, by_channel, scales, of_x, item - of_weights.items);
  }
  if constexpr (!kIsInteger<X>) {
    set_block_flag(nan_flags, has_nan);
  }
}

}  // namespace cuconv
