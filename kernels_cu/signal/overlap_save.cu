// Overlap-save in one kernel:  y[i] = sum_j h[j] * x[i + origin + j],  as IFFT(FFT(x) * spectrum).
//
// Mapping  One team of BlockFft per segment of kSize samples. The first `overlap` results wrap
//          around and are dropped; the other `hop` are stored. Real data put two consecutive
//          segments into the real and the imaginary part of one transform. Both come from one
//          signal, so the rounding error of a loud channel never reaches a quiet one.
// Cost     Each sample crosses memory once each way; about 100 instructions a complex point.
// Needs    The spectra of filter_spectrum; k - 1 <= overlap < kSize; y overlaps neither input;
//          unit strides for kUnitStride.
//
// A transform would spread one NaN or Inf over its whole segment. Such samples enter as zeros, and
// the outputs whose window covers one are then set to NaN.
#include "common/block_fft.cuh"
#include "signal/clipped_sum.cuh"

namespace cuconv {

// Segments that share one transform, when samples have type T.
template <typename T>
constexpr int kParts = kIsComplex<T> ? 1 : 2;

// What a point holds of segment `part`.
template <typename T, typename R>
__device__ __forceinline__ T& part_of(Complex<R>& point, int part) {
  if constexpr (kIsComplex<T>) {
    return point;
  } else {
    return part == 0 ? point.re : point.im;
  }
}

// Loads the segments of the extended signal that begin at `start` and at `start + hop`.
template <typename Fft, typename T, typename X>
__device__ __forceinline__ void load_segments(const Fft& fft, typename Fft::Points& points,
                                              const X* x, index_t stride, const Axis& axis,
                                              index_t start, int hop, Boundary boundary, T fill) {
  constexpr int kSize = kRadix * Fft::kTeamSize;
  if (axis.contains(start, kSize + (kParts<T> - 1) * hop)) {
#pragma unroll
    for (int part = 0; part < kParts<T>; ++part) {
      const X* sample = x + (start + part * hop + fft.member) * stride;
#pragma unroll
      for (int i = 0; i < kRadix; ++i, sample += Fft::kTeamSize * stride) {
        part_of<T>(points[i], part) = convert<T>(*sample);
      }
    }
  } else if (boundary <= Boundary::kConstant) {
    // Most segments of a short signal touch an end, so this case is fast too.
#pragma unroll
    for (int part = 0; part < kParts<T>; ++part) {
      const index_t first = start + part * hop;
      const int begin = clamp_to(-first, kSize);
      const unsigned count = clamp_to(axis.n - first, kSize) - begin;
      const X* sample = x + (first + fft.member) * stride;
#pragma unroll
      for (int i = 0; i < kRadix; ++i, sample += Fft::kTeamSize * stride) {
        const unsigned offset = fft.member - begin + i * Fft::kTeamSize;
        part_of<T>(points[i], part) = offset < count ? convert<T>(*sample) : fill;
      }
    }
  } else {
    // The boundary rule is too long to unroll, and a rolled loop cannot index registers.
#pragma unroll 1
    for (int i = 0; i < kRadix * kParts<T>; ++i) {
      const int part = i % kParts<T>;
      const int index = fft.member + i / kParts<T> * Fft::kTeamSize;
      part_of<T>(*fft.slot(index), part) =
          extended_sample(x, axis, start + part * hop + index, boundary, fill);
    }
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      points[i] = *fft.slot(fft.member + i * Fft::kTeamSize);
    }
  }
}

// Zeroes the samples that are not finite. Returns the results that they reach through `taps` taps,
// as bit 2 i + part for this thread's point i.
template <typename T, typename Fft>
__device__ __forceinline__ unsigned remove_non_finite(const Fft& fft, typename Fft::Points& points,
                                                      int taps) {
  // A sum is finite only if all its terms are, and is the cheapest test of them all.
  auto sum = points[0];
#pragma unroll
  for (int i = 1; i < kRadix; ++i) {
    sum = sum + points[i];
  }
  if (!__syncthreads_or(!is_finite(sum))) {
    return 0;
  }

  unsigned marks = 0;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
#pragma unroll
    for (int part = 0; part < kParts<T>; ++part) {
      if (!is_finite(part_of<T>(points[i], part))) {
        part_of<T>(points[i], part) = T{};
        marks |= 1u << (2 * i + part);
      }
    }
  }
  // Each round adds the marks from `step` points earlier, which doubles their reach.
  unsigned* const team_marks = shared_memory<unsigned>() + fft.team * Fft::kTeamSize;
#pragma unroll 1
  for (int reach = 1; reach < taps; reach *= 2) {
    const int step = lesser(reach, taps - reach);
    const int rows_back = (step - fft.member + Fft::kTeamSize - 1) / Fft::kTeamSize;
    team_marks[fft.member] = marks;
    __syncthreads();
    marks |= team_marks[fft.member - step + rows_back * Fft::kTeamSize] << (2 * rows_back);
    __syncthreads();
  }
  return marks;
}

template <typename T, typename R>
__device__ __forceinline__ void set_marked_to_nan(Complex<R> (&points)[kRadix], unsigned marks) {
  const Complex<R> nan = {not_a_number<R>(), not_a_number<R>()};
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
#pragma unroll
    for (int part = 0; part < kParts<T>; ++part) {
      if (marks >> (2 * i + part) & 1) {
        Complex<R> value = nan;
        part_of<T>(points[i], part) = part_of<T>(value, part);
      }
    }
  }
}

template <typename X, typename H, typename Y, typename T, int kSize, int kTeams, bool kInterleaved,
          bool kUnitStride, int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix * kTeams, kMinBlocks) void overlap_save(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y,
    const Complex<Real<T>>* __restrict__ table, const Complex<Real<T>>* __restrict__ spectra,
    T fill, const __grid_constant__ Geometry<1> geometry, int overlap) {
  using Fft = BlockFft<Real<T>, kSize, kTeams, kInterleaved>;
  const Fft fft;
  const Axis& axis = geometry.axes[0];
  const int hop = kSize - overlap;
  const int taps = static_cast<int>(axis.k);

  // Spare teams repeat the last item, because every thread must reach the barriers.
  const unsigned index = blockIdx.x * kTeams + fft.team;
  const Item<1> item = geometry.locate(lesser(index, geometry.items - 1));
  const index_t first = item.tile[0] * (kParts<T> * hop);

  typename Fft::Points points;
  load_segments(fft, points, x + item.offset.x, kUnitStride ? 1 : axis.x_stride, axis,
                first + axis.origin + taps - 1 - overlap, hop, geometry.boundary, fill);
  const unsigned marks = remove_non_finite<T>(fft, points, taps);

  fft.forward(points, table);
  const auto* const spectrum = spectra + item.offset.filter * kSize + fft.member;
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    points[i] = points[i] * spectrum[i * Fft::kTeamSize];
  }
  fft.inverse(points, table);

  if (index >= geometry.items) {
    return;
  }
  if (!is_finite(points[0]) && geometry.boundary == Boundary::kZero) {
    // The samples were finite, so a tap is not, or the transform overflowed.
    const Offsets offset = geometry.locate(index).offset;
#pragma unroll 1
    for (int i = 0; i < kRadix * kParts<T>; ++i) {
      const int kept = fft.member + i / kParts<T> * Fft::kTeamSize - overlap;
      if (kept >= 0) {
        store_clipped_sum<T>(x + offset.x, h + offset.h, y + offset.y, geometry,
                             {first + i % kParts<T> * hop + kept});
      }
    }
    return;
  }
  if (marks != 0) {
    set_marked_to_nan<T>(points, marks);
  }

  const index_t stride = kUnitStride ? 1 : axis.y_stride;
#pragma unroll
  for (int part = 0; part < kParts<T>; ++part) {
    const unsigned count = clamp_to(axis.m - first - part * hop, hop);
    Y* output = y + item.offset.y + (first + part * hop + fft.member - overlap) * stride;
#pragma unroll
    for (int i = 0; i < kRadix; ++i, output += Fft::kTeamSize * stride) {
      const unsigned kept = fft.member - overlap + i * Fft::kTeamSize;
      if (kept < count) {
        *output = geometry.output<Y>(part_of<T>(points[i], part));
      }
    }
  }
}

}  // namespace cuconv
