// Makes a map's schedule (schedule.cuh), and counts its work for the planner.
//
// Mapping  Stages (common/tasks.cuh): a thread per row finds its pattern of taps; the rows are
//          sorted by those; a block per band fills its record; a warp per band finds its turn.
// Cost     Two reads of the neighbours, the second scattered.
// Needs    Contiguous arrays. `scratch` has room for two keys a row, the sort's counts, and a word
//          a band. Shared memory as for the sort.
#include "common/radix_sort.cuh"
#include "sparse/schedule.cuh"
#include "sparse/sites.cuh"

namespace cuconv {

constexpr int kLoadsInFlight = 16;
constexpr int kRankedBands = 2048;

struct Neighbors {
  const int* rows;
  index_t outputs;
  int taps;

  // Reads the input rows of `output` under kLoadsInFlight taps.
  __device__ void read(int (&inputs)[kLoadsInFlight], int output, int first_tap) const {
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int tap = first_tap + i;
      inputs[i] = output >= 0 && tap < taps ? rows[tap * outputs + output] : -1;
    }
  }
};

// Each tap that the row has sets a bit. The result is that pattern's rank in the Gray code, in
// which neighbours differ by one bit, where in counting order they may differ by all.
__device__ inline unsigned pattern_of(const Neighbors& neighbors, const unsigned char* bit_of_tap,
                                      int output) {
  unsigned pattern = 0;
#pragma unroll 1
  for (int first = 0; first < neighbors.taps; first += kLoadsInFlight) {
    int inputs[kLoadsInFlight];
    neighbors.read(inputs, output, first);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      pattern |= unsigned{inputs[i] >= 0} << bit_of_tap[lesser(first + i, neighbors.taps - 1)];
    }
  }
#pragma unroll
  for (int shift = 1; shift < 32; shift *= 2) {
    pattern ^= pattern >> shift;
  }
  return pattern;
}

// Fills a band's record, where this thread has row `output`. It returns the band's taps.
__device__ inline int fill_record(const Record<int>& record, const Neighbors& neighbors, int output,
                                  Report& report) {
  static_assert(kMaskBits % kLoadsInFlight == 0, "a batch of loads lies within a word of a mask");
  record.order[threadIdx.x] = output;
  Key pairs = 0;
  Key strip_taps = 0;
  int band_taps = 0;
  for (int word = 0; word < record.mask_words; ++word) {
    unsigned mask = 0;
#pragma unroll
    for (int bit = 0; bit < kMaskBits; bit += kLoadsInFlight) {
      const int first = word * kMaskBits + bit;
      int inputs[kLoadsInFlight];
      neighbors.read(inputs, output, first);
#pragma unroll
      for (int i = 0; i < kLoadsInFlight && first + i < neighbors.taps; ++i) {
        record.sources()[(first + i) * kBandRows + threadIdx.x] = inputs[i];
        mask |= unsigned{inputs[i] >= 0} << (bit + i);
      }
    }

    auto* const strips = shared_memory<Vector<unsigned, 2>>();
    const unsigned strip_pairs = sum_of_warp(__popc(mask));
    mask = across_warp(mask, [](unsigned a, unsigned b) { return a | b; });
    __syncthreads();  // The word before has been added up.
    if (lane() == 0) {
      record.masks()[word * kBandStrips + warp()] = mask;
      strips[warp()] = {mask, strip_pairs};
    }
    __syncthreads();
#pragma unroll
    for (int strip = 0; strip < kBandStrips; ++strip) {
      mask |= strips[strip].items[0];
      strip_taps += __popc(strips[strip].items[0]);
      pairs += strips[strip].items[1];
    }
    band_taps += __popc(mask);
  }
  if (threadIdx.x == 0) {
    atomicAdd(&report.pairs, pairs);
    atomicAdd(&report.strip_taps, strip_taps);
    atomicAdd(&report.band_taps, static_cast<Key>(band_taps));
  }
  return band_taps;
}

// Bands with more taps go first, so that no long one is left for the end. Counting those before
// each is quadratic, so a band competes only within a window. A GPU runs several waves of blocks
// on one, which is enough to even out their ends. Windows are cut from the end, so that the last is
// whole.
__device__ inline int turn_of(int band, int bands, const int* taps_of_band) {
  const int last = bands - (bands - 1 - band) / kRankedBands * kRankedBands;
  const int first = greater(last - kRankedBands, 0);
  const int taps = taps_of_band[band];
  int ahead = 0;
#pragma unroll 8
  for (int other = first + lane(); other < last; other += kWarp) {
    ahead += taps_of_band[other] + (other < band) > taps;
  }
  return first + sum_of_warp(ahead);
}

template <int kPasses>
__global__ __launch_bounds__(kBandRows) void make_schedule(
    const int* __restrict__ rows, const unsigned char* __restrict__ bit_of_tap, Key* scratch,
    int* turns, int* records, Report* report, const index_t outputs, const index_t parts,
    const int taps) {
  static_assert(kBandRows == kItemThreads, "the sort has the same blocks");
  const Neighbors neighbors{rows, outputs, taps};
  const unsigned bands = tasks_for(outputs, kBandRows);
  int* const counts = reinterpret_cast<int*>(scratch + 2 * outputs);
  int* const taps_of_band = counts + parts * RadixSort::kDigits;
  Tasks tasks(report->scheduling);

  tasks.stage(bands, [&](unsigned band) {
    const unsigned output = band * kBandRows + threadIdx.x;
    if (output < outputs) {
      scratch[output] = Key{pattern_of(neighbors, bit_of_tap, output)} << 32 | output;
    }
  });

  const Key* const sorted =
      RadixSort(outputs, parts, counts).run(tasks, scratch, scratch + outputs, 32, kPasses);

  tasks.stage(bands, [&](unsigned band) {
    const int mask_words = tasks_for(taps, kMaskBits);
    const index_t words = (index_t{taps} + 1) * kBandRows + mask_words * kBandStrips;
    const unsigned row = band * kBandRows + threadIdx.x;
    const int output = row < outputs ? static_cast<int>(sorted[row]) : -1;
    const int band_taps =
        fill_record({records + band * words, mask_words}, neighbors, output, *report);
    if (threadIdx.x == 0) {
      taps_of_band[band] = band_taps;
    }
  });

  tasks.stage(tasks_for(bands, kBandStrips), [&](unsigned task) {
    const unsigned band = task * kBandStrips + warp();
    if (band < bands) {
      const int turn = turn_of(band, bands, taps_of_band);
      if (lane() == 0) {
        turns[turn] = band;
      }
    }
  });
}

}  // namespace cuconv
