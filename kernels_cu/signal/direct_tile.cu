// Direct convolution over planes, rows and columns:  y[i] = sum_j h[j] * x[i + origin + j].
//
// An axis may have one tap, so this serves 2-D and 3-D filters, batches of short signals, and a
// filter along a strided axis, which runs down the rows with no transpose.
//
// Mapping  One block per tile of outputs. It stages the tile with its halo in shared memory, and
//          each thread sums kRows x kCols outputs of one plane. A filter whose halo would not fit
//          is taken in segments.
// Cost     One multiply-add a product, and one 16-byte shared load for every 20 or more of them.
// Needs    Tap rows and columns that leave the tails of `Patch`; a segment that is the whole filter
//          or whole patches; shared memory for one segment's samples and taps; y overlaps neither
//          input. Any strides work, and aligned rows of unit stride are fastest.
#include "signal/clipped_sum.cuh"
#include "signal/tile_staging.cuh"

namespace cuconv {

// The outputs of a block: kThreadsZ x kThreadsY x kThreadsX threads with kRows x kCols each.
template <int kThreadsZ, int kThreadsY, int kThreadsX, int kRowsEach, int kColsEach>
struct TileShape {
  static_assert(kThreadsX % 8 == 0, "eight neighbouring vectors cover the banks exactly once");
  static constexpr int kThreads = kThreadsZ * kThreadsY * kThreadsX;
  static constexpr int kRows = kRowsEach;
  static constexpr int kCols = kColsEach;
  static constexpr int kDepth = kThreadsZ;
  static constexpr int kHeight = kThreadsY * kRows;
  static constexpr int kWidth = kThreadsX * kCols;

  // This thread's first output.
  const int plane = threadIdx.x / (kThreadsX * kThreadsY) % kThreadsZ;
  const int row = threadIdx.x / kThreadsX % kThreadsY * kRows;
  const int col = threadIdx.x % kThreadsX * kCols;
};

// The taps that one pass of the inner loop applies, and what whole patches leave of the filter.
template <int kPatchRows, int kPatchCols, int kRowsLeft, int kColsLeft>
struct PatchShape {
  static constexpr int kRows = kPatchRows;
  static constexpr int kCols = kPatchCols;
  static constexpr int kTailRows = kRowsLeft;
  static constexpr int kTailCols = kColsLeft;
};

// Applies a staged box of taps to the samples from this thread's first output on.
template <typename Patch, typename Layout, typename T, typename W, int kRows, int kCols>
__device__ __forceinline__ void apply_box(T (&sums)[kRows][kCols], const T* samples, const W* taps,
                                          Box box) {
  constexpr int kPitch = Layout::kPitch;
  constexpr int kTapPitch = Layout::kTapPitch;
  if constexpr (Patch::kRows > 1 && Layout::kTapRows > Patch::kRows) {
    // Knowing the count, the compiler carries rows of samples from patch to patch, and spills.
    box.rows = opaque(box.rows);
  }
#pragma unroll 1
  for (int plane = 0; plane < box.planes; ++plane) {
    int row = 0;
#pragma unroll 1
    for (; row + Patch::kRows <= box.rows; row += Patch::kRows) {
      apply_patches<Patch::kRows, Patch::kCols, Patch::kTailCols, kPitch, kTapPitch, Layout::kLead>(
          sums, samples + row * kPitch, taps + row * kTapPitch, box.cols);
    }
    if constexpr (Patch::kTailRows > 0) {
      if (row < box.rows) {
        apply_patches<Patch::kTailRows, Patch::kCols, Patch::kTailCols, kPitch, kTapPitch,
                      Layout::kLead>(sums, samples + row * kPitch, taps + row * kTapPitch,
                                     box.cols);
      }
    }
    samples += Layout::kPlane;
    taps += Layout::kTapPlane;
  }
}

// Stores the tile whose first output is at `first`.
template <typename Tile, typename Y, typename T>
__device__ __forceinline__ void store_tile(Y* y, const T (&sums)[Tile::kRows][Tile::kCols],
                                           const Geometry<3>& geometry, const index_t (&first)[3]) {
  constexpr int kLength = kVectorLength<T>;
  const Tile tile;
  const auto& [depth, height, width] = geometry.axes;
  const Box box = {clamp_to(depth.m - first[0], Tile::kDepth),
                   clamp_to(height.m - first[1], Tile::kHeight),
                   clamp_to(width.m - first[2], Tile::kWidth)};
  y += geometry.output_offset(first);

  if (width.y_stride == 1 && is_aligned<kLength>(y) && box.cols == Tile::kWidth &&
      (height.y_stride | depth.y_stride) % kLength == 0) {
    y += tile.plane * depth.y_stride + tile.row * height.y_stride + tile.col;
    const int rows = tile.plane < box.planes ? box.rows - tile.row : 0;
#pragma unroll
    for (int row = 0; row < Tile::kRows; ++row) {
      if (row < rows) {
        store_outputs(y, sums[row], geometry);
      }
      y += height.y_stride;
    }
    return;
  }

  // Vectors do not fit. Regroup through shared memory, so that a warp still stores along a row.
  T* const regrouped = shared_memory<T>();
  __syncthreads();
#pragma unroll
  for (int row = 0; row < Tile::kRows; ++row) {
    const int line = tile.plane * Tile::kHeight + tile.row + row;
    store_vectors(regrouped + line * Tile::kWidth + tile.col, sums[row]);
  }
  __syncthreads();
  constexpr int kGroups = Tile::kThreads / Tile::kWidth;
  const int group = threadIdx.x / Tile::kWidth;
  const int col = threadIdx.x % Tile::kWidth;
  if (group >= kGroups || col >= box.cols) {
    return;
  }
#pragma unroll 1
  for (int plane = 0; plane < box.planes; ++plane) {
    Y* output = y + plane * depth.y_stride + group * height.y_stride + col * width.y_stride;
#pragma unroll 4
    for (int row = group; row < box.rows; row += kGroups) {
      *output = geometry.output<Y>(regrouped[(plane * Tile::kHeight + row) * Tile::kWidth + col]);
      output += kGroups * height.y_stride;
    }
  }
}

// The taps are staged segment_planes x kSegmentRows x kSegmentCols at a time. Without kSegmented
// that is all of them, and the loop over segments and its second set of sums compile away.
template <typename X, typename H, typename Y, typename T, typename Tile, typename Patch,
          int kSegmentRows, int kSegmentCols, bool kSegmented, int kCopyLength, int kLead,
          int kMinBlocks>
__global__ __launch_bounds__(Tile::kThreads, kMinBlocks) void direct_tile(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y, T fill,
    const __grid_constant__ Geometry<3> geometry, int segment_planes) {
  using W = Tap<T, H>;
  using Layout = StagingLayout<T, W, Tile, kSegmentRows, kSegmentCols, kCopyLength, kLead>;
  static_assert(Tile::kCols * sizeof(T) % 32 == 16,
                "an odd number of vectors keeps neighbouring threads on different banks");
  static_assert(Patch::kCols % kVectorLength<W> == 0 || Patch::kCols == kSegmentCols,
                "every patch starts on a whole vector");
  T* const samples = shared_memory<T>();
  W* const taps =
      reinterpret_cast<W*>(samples + (Tile::kDepth + segment_planes - 1) * Layout::kPlane);

  const Tile tile;
  const auto& [depth, height, width] = geometry.axes;
  const Item<3> item = geometry.locate(blockIdx.x);
  const index_t first[] = {item.tile[0] * Tile::kDepth, item.tile[1] * Tile::kHeight,
                           item.tile[2] * Tile::kWidth};
  x += item.offset.x;
  h += item.offset.h;
  y += item.offset.y;

  T totals[Tile::kRows][Tile::kCols] = {};
  T sums[Tile::kRows][Tile::kCols] = {};
  index_t tap[3] = {};  // The segment's first tap.
  bool bad_taps = false;
  do {
    Box box = {segment_planes, kSegmentRows, kSegmentCols};
    if constexpr (kSegmented) {
      box = {clamp_to(depth.k - tap[0], box.planes), clamp_to(height.k - tap[1], box.rows),
             clamp_to(width.k - tap[2], box.cols)};
    }
    const index_t start[] = {first[0] + depth.origin + tap[0], first[1] + height.origin + tap[1],
                             first[2] + width.origin + tap[2] - kLead};
    stage_tile<Tile, Layout>(samples, x, geometry, start, Tile::kDepth + box.planes - 1, fill);
    const bool finite = stage_taps<Tile, Layout, T>(
        taps, h + tap[0] * depth.h_stride + tap[1] * height.h_stride + tap[2] * width.h_stride,
        geometry, box);
    wait_for_copies();
    bad_taps |= __syncthreads_or(!finite);
    apply_box<Patch, Layout>(
        sums, samples + tile.plane * Layout::kPlane + tile.row * Layout::kPitch + tile.col, taps,
        box);

    if constexpr (kSegmented) {
      flush_sums(totals, sums);
      __syncthreads();
      tap[2] = tap[2] + box.cols < width.k ? tap[2] + box.cols : 0;
      if (tap[2] == 0) {
        tap[1] = tap[1] + box.rows < height.k ? tap[1] + box.rows : 0;
        tap[0] += tap[1] == 0 ? box.planes : 0;
      }
    }
  } while (kSegmented && tap[0] < depth.k);

  if (bad_taps && geometry.boundary == Boundary::kZero) {
    constexpr int kArea = Tile::kHeight * Tile::kWidth;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < Tile::kDepth * kArea; i += Tile::kThreads) {
      store_clipped_sum<T>(
          x, h, y, geometry,
          {first[0] + i / kArea, first[1] + i % kArea / Tile::kWidth, first[2] + i % Tile::kWidth});
    }
  } else {
    store_tile<Tile>(y, kSegmented ? totals : sums, geometry, first);
  }
}

}  // namespace cuconv
