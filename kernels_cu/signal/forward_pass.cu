// The spectrum of each segment of a signal or a filter along one axis:  bins = FFT(x).
//
// Padding, extension and conversion happen in the load, and a filter is a signal read backwards.
// The bins stay in the order in which the threads hold them.
//
// Mapping  One thread group of BlockFft per segment, or per column of a split one (segment.cuh).
//          Neighbouring threads take neighbouring columns.
// Cost     One read and one write.
// Needs    The axis's y_stride is that of the bins' columns. `bins` may be x in a kPlain launch, if
//          each thread's bins take its samples' places.
#include "signal/range_flags.cuh"
#include "signal/segment.cuh"

namespace cuconv {

template <typename ThreadSegment, typename R>
__device__ __forceinline__ void transform_and_store(const ThreadSegment& segment,
                                                    Complex<R> (&points)[kRadix], Complex<R>* bins,
                                                    const Complex<R>* table) {
  if (ThreadSegment::kHeld == kRadix && segment.geometry.conjugate_output) {
#pragma unroll
    for (Complex<R>& point : points) {
      point.im = -point.im;
    }
  }
  segment.fft.forward(points, table);
  segment.template twiddle_columns<false>(points);
  if (!segment.is_spare) {
    const index_t stride = segment.geometry.axes[0].y_stride;
    bins += segment.offset.y + segment.bin_offset(stride);
#pragma unroll
    for (int i = 0; i < kRadix; ++i, bins += segment.bin_step(stride)) {
      *bins = points[i];
    }
  }
}

// The body of the rescaling launch. As a function of its own it takes no registers from the first.
template <typename ThreadSegment, int kThreadGroups, typename X, typename T>
__device__ __noinline__ void repeat_with_gains(const X* x, Complex<Real<T>>* bins,
                                               const RangeFlags* flags,
                                               const Complex<Real<T>>* table, T fill,
                                               const Geometry<1>& geometry,
                                               const Cutting<1>& cutting) {
#pragma unroll 1
  for (unsigned block = blockIdx.x; block * kThreadGroups < geometry.items; block += gridDim.x) {
    const ThreadSegment segment(geometry, cutting, block);
    const Gain gain = flags[1 + segment.offset.h].gain();
    if (__syncthreads_or(gain.steps != 0)) {
      Complex<Real<T>> points[kRadix];
      segment.load(points, x, fill);
      segment.drop_from(points, kInfinite<Real<T>>);
      segment.apply(points, gain);
      transform_and_store(segment, points, bins, table);
    }
  }
}

template <typename X, typename T, int kSize, int kThreadGroups, bool kSplit, int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix * kThreadGroups, kMinBlocks) void forward_pass(
    const X* x, Complex<Real<T>>* bins, RangeFlags* flags,
    const Complex<Real<T>>* __restrict__ table, T fill, Screening screening,
    const __grid_constant__ Geometry<1> geometry, const __grid_constant__ Cutting<1> cutting) {
  using R = Real<T>;
  using ThreadSegment = Segment<T, 1, kSize, kThreadGroups, true, kSplit>;
  if (screening == Screening::kRescaling) {
    if (flags->has_outer_band()) {
      repeat_with_gains<ThreadSegment, kThreadGroups>(x, bins, flags, table, fill, geometry,
                                                      cutting);
    }
    return;
  }
  const ThreadSegment segment(geometry, cutting, blockIdx.x);
  Complex<R> points[kRadix];
  segment.load(points, x, fill);
  if (screening == Screening::kFlagging) {
    Level level = Survey::of(points).level();
    // Accesses to one flag take turns, so on ordinary data one thread speaks for its thread group.
    if (__syncthreads_or(band_of(level) != kMiddleBand)) {
      const bool has_non_finite = level >= kInfinite<R>;
      if (has_non_finite) {
        segment.drop_from(points, kInfinite<R>);
        level = Survey::of(points).level();
      }
      note_range(flags, segment.offset.h, flags[1 + segment.offset.h], level, has_non_finite);
    } else if (threadIdx.x < kThreadGroups) {
      flags[1 + segment.offset.h].set(kMiddleBand);
    }
  }
  transform_and_store(segment, points, bins, table);
}

}  // namespace cuconv
