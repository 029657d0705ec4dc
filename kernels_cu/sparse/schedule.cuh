// The order in which the GEMM takes a map's output rows. make_schedule.cu makes it.
//
// Rows are sorted so that those with the same taps lie together, and are then cut into *bands*,
// each of eight *strips*. A block takes all or part of a band, and a warp one or two strips. Each
// skips the taps that none of its rows has.
//
// An array says which band to take in each turn, and another has a *record* of 32-bit words for
// each:
//
//   order[row]            the output row, or -1 past the last;
//   masks[word][strip]    a bit for each tap that a row of the strip has;
//   sources[tap][row]     the input row under that tap, or -1.
#pragma once

#include "common/vector.cuh"
#include "common/warp.cuh"

namespace cuconv {

constexpr int kStripRows = kWarp;
constexpr int kBandStrips = 8;
constexpr int kBandRows = kBandStrips * kStripRows;
constexpr int kMaskBits = 32;

template <typename Int>
struct Record {
  Int* order;
  int mask_words;

  __device__ Int* masks() const {
    return order + kBandRows;
  }

  __device__ Int* sources() const {
    return masks() + mask_words * kBandStrips;
  }
};

}  // namespace cuconv
