// Copies a window of the extended signal:  y[i] = scale * x[i + origin].
//
// Around cuFFT this one pass pads, extends, flips, converts, conjugates, scales and crops. It
// screens an operand as range_flags.cuh describes, and with kCrops undoes both operands' gains.
//
// Mapping  A thread takes kPerThread outputs.
// Cost     One read and one write an output.
// Needs    y does not overlap x.
#include "signal/geometry.cuh"
#include "signal/range_flags.cuh"

namespace cuconv {

template <typename X, typename Y, typename T, int kRank, bool kCrops, int kThreads, int kPerThread>
__global__ __launch_bounds__(kThreads) void copy_window(
    const X* __restrict__ x, Y* __restrict__ y, RangeFlags* flags, const RangeFlags* h_flags,
    T fill, Real<T> scale, Screening screening, const __grid_constant__ Geometry<kRank> geometry) {
  if (screening == Screening::kRescaling && !flags->has_outer_band()) {
    return;
  }
  const bool screens = screening != Screening::kPlain;
  const bool undoes = kCrops && screens && (flags->has_outer_band() || h_flags->has_outer_band());
  constexpr unsigned kTile = kThreads * kPerThread;
#pragma unroll 1
  for (unsigned first = blockIdx.x * kTile + threadIdx.x; first < geometry.items;
       first += gridDim.x * kTile) {
    T values[kPerThread];
    Offsets offsets[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {  // All the loads are in flight before the first store.
      const Item<kRank> item = geometry.locate(lesser(first + i * kThreads, geometry.items - 1));
      values[i] = window_sample(x + item.offset.x, geometry, item.tile, fill);
      offsets[i] = item.offset;
      offsets[i].y += geometry.output_offset(item.tile);
    }
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      T value = values[i];
      if (undoes) {
        value = joint_gain(flags, h_flags, offsets[i].h).undone(value);
      } else if (!kCrops && screens) {
        const RangeFlags seen = flags[1 + offsets[i].h];
        const bool has_non_finite = !is_finite(value);
        value = has_non_finite ? T{} : value;
        if (screening == Screening::kRescaling) {
          value = seen.gain().applied(value);
        } else {
          note_range(flags, offsets[i].h, seen, level_of(value), has_non_finite);
        }
      }
      if (first + i * kThreads < geometry.items) {
        y[offsets[i].y] = geometry.template output<Y>(scale * value);
      }
    }
  }
}

}  // namespace cuconv
