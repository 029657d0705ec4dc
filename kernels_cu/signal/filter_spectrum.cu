// The spectrum of each filter, as overlap_save multiplies by it:  FFT(reversed h) / kSize.
//
// Mapping  One team of BlockFft per filter. The bins stay in the order in which its threads hold
//          them, so that overlap_save reads them coalesced.
// Cost     One transform a filter.
// Needs    A geometry whose items are the distinct filters; k <= kSize.
#include "common/block_fft.cuh"
#include "signal/geometry.cuh"

namespace cuconv {

template <typename H, typename R, int kSize, int kTeams>
__global__ __launch_bounds__(kSize / kRadix * kTeams) void filter_spectrum(
    const H* __restrict__ h, const Complex<R>* __restrict__ table, Complex<R>* __restrict__ spectra,
    const __grid_constant__ Geometry<1> geometry) {
  using Fft = BlockFft<R, kSize, kTeams, false>;
  const Fft fft;
  const Axis& axis = geometry.axes[0];
  // Spare teams repeat the last filter, because every thread must reach the barriers.
  const unsigned index = blockIdx.x * kTeams + fft.team;
  const Item<1> item = geometry.locate(lesser(index, geometry.items - 1));

  typename Fft::Points points = {};
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    const index_t j = axis.k - 1 - (fft.member + i * Fft::kTeamSize);
    if (j >= 0) {
      points[i] =
          convert<Complex<R>>(geometry.tap<Complex<R>>(h[item.offset.h + j * axis.h_stride]));
    }
  }
  fft.forward(points, table);
  if (index < geometry.items) {
    Complex<R>* const spectrum = spectra + item.offset.filter * kSize + fft.member;
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      spectrum[i * Fft::kTeamSize] = R{1} / kSize * points[i];
    }
  }
}

}  // namespace cuconv
