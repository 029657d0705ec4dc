// Division by a run-time constant in three instructions, for dividends below 2^31.
#pragma once

namespace cuconv {

// Filled in by cuconv/_runtime/structs.py.
struct Divisor {
  unsigned value;
  unsigned multiplier;
  unsigned shift;

  // Leaves the quotient in `index` and returns the remainder.
  __device__ unsigned peel(unsigned& index) const {
    const unsigned quotient = (__umulhi(index, multiplier) + index) >> shift;
    const unsigned remainder = index - quotient * value;
    index = quotient;
    return remainder;
  }
};

}  // namespace cuconv
