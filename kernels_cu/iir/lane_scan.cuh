// Joins the states of consecutive stretches of a row that the lanes of a warp hold.
//
// A stretch of 2^k samples takes a filter's state z to P[k] z + e. Here P[k] is a power of the
// transition matrix, and e is the state that the stretch would leave from rest.
#pragma once

#include "common/warp.cuh"
#include "iir/cascade.cuh"

namespace cuconv {

constexpr int kWarpBits = floor_log2(kWarp);

// The P of one lane's stretch, of two, of four and so on. Those of a filter that decays are all
// zeros after the first `count`.
template <typename Matrix>
struct Powers {
  const Matrix* matrices;
  int count;

  // The powers for stretches that are 2^bits times as long.
  __device__ Powers operator<<(int bits) const {
    return {matrices + bits, count - bits};
  }
};

template <typename T, int kSections, int kOrder>
__device__ inline State<T, kSections, kOrder> shuffle(State<T, kSections, kOrder> state,
                                                      int source) {
#pragma unroll
  for (T& value : state.values) {
    value = shuffle(value, source);
  }
  return state;
}

__device__ constexpr unsigned low_bits(int count) {
  return (1u << count) - 1;
}

// A lane's place in its run of 2^bits lanes.
__device__ inline unsigned place_in_run(int bits) {
  return lane() & low_bits(bits);
}

// Gives each lane the e of its run's stretches up to and including its own.
template <typename S, typename Matrix>
__device__ __forceinline__ S inclusive_scan(S state, Powers<Matrix> powers, int bits) {
  const unsigned place = place_in_run(bits);
#pragma unroll 1
  for (int step = 0; step < lesser(bits, powers.count); ++step) {
    const S earlier = shuffle(state, (lane() - (1u << step)) % kWarp);
    if (place >> step) {
      powers.matrices[step].add_product(state, earlier);
    }
  }
  if (powers.count < bits) {  // A product with zeros would pass on nothing but a NaN.
    const unsigned spoilt = __ballot_sync(kAllLanes, !state.is_finite());
    if ((spoilt >> (lane() - place)) & low_bits(place)) {
      state.spoil();
    }
  }
  return state;
}

// Gives each lane the e of its whole run.
template <typename S, typename Matrix>
__device__ __forceinline__ S total_of_run(const S& state, Powers<Matrix> powers, int bits) {
  return shuffle(inclusive_scan(state, powers, bits), lane() | low_bits(bits));
}

// Gives each lane the state with which its stretch begins, if its run begins with `entry`.
template <typename S, typename Matrix>
__device__ __forceinline__ S exclusive_scan(const S& state, const S& entry, Powers<Matrix> powers,
                                            int bits) {
  const S earlier = shuffle(state, (lane() - 1) % kWarp);
  return inclusive_scan(place_in_run(bits) ? earlier : entry, powers, bits);
}

}  // namespace cuconv
