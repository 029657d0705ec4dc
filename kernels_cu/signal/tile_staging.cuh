// Brings a tile's samples, halo included, and its taps into shared memory.
#pragma once

#include "signal/patch.cuh"

namespace cuconv {

struct Box {
  int planes;
  int rows;
  int cols;
};

// How a segment of kSegmentRows x kSegmentCols taps a plane, and the samples under it, are staged.
//
// Aligned samples are copied kCopyLength at a time. A halo seldom begins on such a boundary, so
// each row is staged from kLead samples earlier.
template <typename T, typename W, typename Tile, int kSegmentRows, int kSegmentCols,
          int kSamplesACopy, int kLeadingSamples>
struct StagingLayout {
  static constexpr int kCopyLength = kSamplesACopy;
  static constexpr int kLead = kLeadingSamples;
  static constexpr int kRows = Tile::kHeight + kSegmentRows - 1;
  static constexpr int kCols = round_up(kLead + Tile::kWidth + kSegmentCols - 1, kCopyLength);
  static constexpr int kPitch = round_up(kCols, kVectorLength<T>);
  static constexpr int kPlane = kRows * kPitch;
  static constexpr int kTapRows = kSegmentRows;
  static constexpr int kTapPitch = round_up(kSegmentCols, kVectorLength<W>);
  static constexpr int kTapPlane = kTapRows * kTapPitch;
};

// kLength neighbouring samples, staged or filled as one.
template <int kLength, typename T, typename X>
__device__ inline void stage_run(T* slot, const X* sample) {
  stage(reinterpret_cast<Select<kLength == 1, T, Vector<T, kLength>>*>(slot),
        reinterpret_cast<const Select<kLength == 1, X, Vector<X, kLength>>*>(sample));
}

template <int kLength, typename T>
__device__ inline void fill_run(T* slot, T fill) {
  Vector<T, kLength> run;
#pragma unroll
  for (int i = 0; i < kLength; ++i) {
    run.items[i] = fill;
  }
  *reinterpret_cast<Vector<T, kLength>*>(slot) = run;
}

// Stages `planes` planes of the extended signal from `start` on, in columns kLength samples wide.
//
// A thread keeps to one column and walks down it: the boundary rule is applied to the column once,
// and each row then costs one copy and one addition. Groups of threads, each as wide as a row,
// share out the planes, or the rows of a flat tile.
template <int kLength, typename Tile, typename Layout, typename T, typename X>
__device__ inline void stage_columns(T* samples, const X* x, const Geometry<3>& geometry,
                                     const index_t (&start)[3], int planes, T fill) {
  constexpr int kColumns = Layout::kCols / kLength;
  static_assert(kColumns <= Tile::kThreads, "every staged column needs a thread");
  constexpr int kGroups = Tile::kThreads / kColumns;
  constexpr int kPlaneStep = Tile::kDepth > 1 ? kGroups : 1;
  constexpr int kRowStep = kGroups / kPlaneStep;
  const unsigned group = threadIdx.x / kColumns;
  const unsigned col = threadIdx.x % kColumns * kLength;
  if (group >= kGroups) {
    return;
  }
  const auto& [depth, height, width] = geometry.axes;
  const index_t source_col = width.source(start[2] + col, geometry.boundary);
  const bool rows_inside = height.contains(start[1], Layout::kRows);
  const int first_row = group % kRowStep;

#pragma unroll 1
  for (int plane = group % kPlaneStep; plane < planes; plane += kPlaneStep) {
    const index_t source_plane = depth.source(start[0] + plane, geometry.boundary);
    const X* const column = x + source_plane * depth.x_stride + source_col * width.x_stride;
    T* const slots = samples + plane * Layout::kPlane + first_row * Layout::kPitch + col;
    if (source_plane < 0 || source_col < 0) {
#pragma unroll
      for (int row = 0; row < Layout::kRows; row += kRowStep) {
        if (first_row + row < Layout::kRows) {
          fill_run<kLength>(slots + row * Layout::kPitch, fill);
        }
      }
    } else if (rows_inside) {
      const X* sample = column + (start[1] + first_row) * height.x_stride;
#pragma unroll
      for (int row = 0; row < Layout::kRows; row += kRowStep) {
        if (first_row + row < Layout::kRows) {
          stage_run<kLength>(slots + row * Layout::kPitch, sample);
        }
        sample += kRowStep * height.x_stride;
      }
    } else {
#pragma unroll 1
      for (int row = 0; first_row + row < Layout::kRows; row += kRowStep) {
        const index_t source_row = height.source(start[1] + first_row + row, geometry.boundary);
        if (source_row < 0) {
          fill_run<kLength>(slots + row * Layout::kPitch, fill);
        } else {
          stage_run<kLength>(slots + row * Layout::kPitch, column + source_row * height.x_stride);
        }
      }
    }
  }
}

// Stages the samples from `start` on, in wide copies where this tile allows them.
template <typename Tile, typename Layout, typename T, typename X>
__device__ inline void stage_tile(T* samples, const X* x, const Geometry<3>& geometry,
                                  const index_t (&start)[3], int planes, T fill) {
  constexpr int kLength = Layout::kCopyLength;
  if constexpr (kLength > 1) {
    const auto& [depth, height, width] = geometry.axes;
    const bool aligned = width.x_stride == 1 && is_aligned<kLength>(x + start[2]) &&
                         ((depth.x_stride | height.x_stride) & (kLength - 1)) == 0;
    // A copy must lie wholly inside the signal, or wholly in constant padding.
    const bool whole =
        width.contains(start[2], Layout::kCols) ||
        (geometry.boundary <= Boundary::kConstant && ((start[2] | width.n) & (kLength - 1)) == 0);
    if (aligned && whole) {
      stage_columns<kLength, Tile, Layout>(samples, x, geometry, start, planes, fill);
      return;
    }
  }
  stage_columns<1, Tile, Layout>(samples, x, geometry, start, planes, fill);
}

// Stages a box of taps, and returns whether those that this thread staged are finite.
template <typename Tile, typename Layout, typename T, typename H>
__device__ inline bool stage_taps(Tap<T, H>* taps, const H* h, const Geometry<3>& geometry,
                                  Box box) {
  const auto& [depth, height, width] = geometry.axes;
  bool finite = true;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < box.planes * Layout::kTapPlane; i += Tile::kThreads) {
    const int plane = i / Layout::kTapPlane;
    const int row = i / Layout::kTapPitch % Layout::kTapRows;
    const int col = i % Layout::kTapPitch;
    if (row < box.rows && col < box.cols) {
      const Tap<T, H> tap =
          geometry.tap<T>(h[plane * depth.h_stride + row * height.h_stride + col * width.h_stride]);
      finite &= is_finite(tap);
      taps[i] = tap;
    }
  }
  return finite;
}

}  // namespace cuconv
