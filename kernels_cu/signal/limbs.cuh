// Integers as signed digits, or *limbs*, whose convolutions a float64 transform gets exactly.
//
// cuconv/_signal/limbs.py chooses their width, and has the proof.
#pragma once

#include "common/items.cuh"
#include "signal/geometry.cuh"

namespace cuconv {

using Word = unsigned long long;

constexpr int kMaxPairs = 32;

// A limb for each of the pairs that are convolved together. cuconv/_signal/algorithms/limbs.py
// fills this.
struct Limbs {
  Word bias;       // Half of every limb's range. Added to a value, it makes all its limbs positive.
  index_t stride;  // The arrays of neighbouring pairs lie this far apart.
  int bits;
  int count;
  unsigned char shifts[kMaxPairs];  // The place of each limb's lowest bit.
};

}  // namespace cuconv
