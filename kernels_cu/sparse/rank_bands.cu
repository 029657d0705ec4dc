// Orders a schedule's bands by their taps, most first, so that no long one is left for the end.
//
// Mapping  One warp per band. It counts the bands that go before its own.
// Cost     Quadratic, so a band competes only within a window of kWindow. A card runs several waves
//          of blocks on one window, which is enough to even out their ends.
// Needs    The counts of arrange_bands.cu.
#include "sparse/schedule.cuh"

namespace cuconv {

template <int kThreads, int kWindow>
__global__ __launch_bounds__(kThreads) void rank_bands(const BandCounts* __restrict__ counts,
                                                       int* __restrict__ bands, const int count) {
  const int band = blockIdx.x * (kThreads / kWarp) + warp();
  if (band >= count) {
    return;
  }
  // Windows are cut from the end, so that the last is whole.
  const int last = count - (count - 1 - band) / kWindow * kWindow;
  const int first = greater(last - kWindow, 0);
  const int taps = counts[band].taps;
  int ahead = 0;
  for (int other = first + lane(); other < last; other += kWarp) {
    ahead += counts[other].taps + (other < band) > taps;
  }
  ahead = across_warp(ahead, [](int a, int b) { return a + b; });
  if (lane() == 0) {
    bands[first + ahead] = band;
  }
}

}  // namespace cuconv
