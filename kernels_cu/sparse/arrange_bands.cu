// Fills a schedule's order, sources and masks (schedule.cuh), from the rows as they were sorted.
//
// Mapping  One block per band, one thread per row.
// Cost     One scattered read of the neighbours.
// Needs    Contiguous arrays; shared memory for two words a strip.
#include "sparse/schedule.cuh"

namespace cuconv {

template <int kBatch>
__global__ __launch_bounds__(kBandRows) void arrange_bands(
    const int* __restrict__ neighbors, const index_t* __restrict__ sorted, int* __restrict__ order,
    int* __restrict__ sources, unsigned* __restrict__ masks, BandCounts* __restrict__ counts,
    const index_t outputs, const int taps) {
  static_assert(kMaskBits % kBatch == 0, "a batch of loads lies within one word of a mask");
  const index_t band = blockIdx.x;
  const index_t row = band * kBandRows + threadIdx.x;
  const int output = order[row] = row < outputs ? sorted[row] : -1;
  sources += band * taps * kBandRows + threadIdx.x;
  masks += band * ((taps + kMaskBits - 1) / kMaskBits) * kBandStrips;

  BandCounts total = {};
  for (int first = 0; first < taps; first += kMaskBits, masks += kBandStrips) {
    unsigned mask = 0;
    for (int bit = 0; bit < kMaskBits && first + bit < taps; bit += kBatch) {
      int inputs[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int tap = first + bit + i;
        inputs[i] = output >= 0 && tap < taps ? neighbors[tap * outputs + output] : -1;
      }
#pragma unroll
      for (int i = 0; i < kBatch && first + bit + i < taps; ++i) {
        sources[(first + bit + i) * kBandRows] = inputs[i];
        mask |= unsigned{inputs[i] >= 0} << (bit + i);
      }
    }

    const auto strips = shared_memory<Vector<unsigned, 2>>();
    const unsigned pairs = across_warp(__popc(mask), [](int a, int b) { return a + b; });
    mask = across_warp(mask, [](unsigned a, unsigned b) { return a | b; });
    __syncthreads();  // The word before has been added up.
    if (lane() == 0) {
      masks[warp()] = mask;
      strips[warp()] = {mask, pairs};
    }
    __syncthreads();
#pragma unroll
    for (int strip = 0; strip < kBandStrips; ++strip) {
      mask |= strips[strip].items[0];
      total.strip_taps += __popc(strips[strip].items[0]);
      total.pairs += strips[strip].items[1];
    }
    total.taps += __popc(mask);
  }
  if (threadIdx.x == 0) {
    counts[band] = total;
  }
}

}  // namespace cuconv
