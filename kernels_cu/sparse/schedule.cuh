// The order in which the GEMM takes a map's output rows. cuconv/_sparse/gpu/schedule.py makes it.
//
// Rows are sorted so that those with the same taps lie together, and are then cut into *bands*,
// each of eight *strips*. A block takes all or part of a band, and a warp one or two strips. Each
// skips the taps that none of its rows has.
//
//   order[band][row]            the output row, or -1 past the last;
//   sources[band][tap][row]     its input row under that tap, or -1;
//   masks[band][word][strip]    a bit for each tap that a row of the strip has;
//   bands[turn]                 the band to take, those with the most taps first.
#pragma once

#include "common/vector.cuh"
#include "common/warp.cuh"

namespace cuconv {

constexpr int kStripRows = kWarp;
constexpr int kBandStrips = 8;
constexpr int kBandRows = kBandStrips * kStripRows;
constexpr int kMaskBits = 32;

// What arrange_bands.cu counts in a band.
struct BandCounts {
  int pairs;       // Of an input and an output row.
  int strip_taps;  // Over all its strips.
  int taps;
};

}  // namespace cuconv
