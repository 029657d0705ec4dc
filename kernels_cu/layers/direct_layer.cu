// One phase of a depthwise layer, or of one whose groups are too narrow to fill a GEMM's tile:
//
//   y[o][i] = f(bias[o] + sum_{c, j} w[o][c][j] * x[c][origin + i * stride + j * dilation]),
//
// where f adds any residual and applies the activation.
//
// Mapping  A thread sums a small tile of rows and columns, the last two axes, for one or a few
//          output channels. It takes the taps a patch at a time, and slides a window of samples
//          through its registers. Neighbouring threads run along the contiguous axis, and then
//          along the depth, so that the L1 cache serves their halos. There is no shared memory and
//          no barrier, so an image of any size fills the warps.
// Cost     One multiply-add a product, and one load for each vector of the window.
// Needs    Coordinates, threads and the axes' strides that fit 31 bits; whole patches of rows;
//          aligned vectors that lie wholly inside or outside the array; y overlaps no input.
#include "common/boundary.cuh"
#include "common/dependent_launch.cuh"
#include "common/divisor.cuh"
#include "common/epilogue.cuh"
#include "common/vector.cuh"

namespace cuconv {

// cuconv/_layers/algorithms/direct_launch.py fills these structs. Offsets and strides count bytes.
struct DirectAxis {
  int x_stride;
  int w_stride;
  int y_stride;
  int n;
  int outputs;
  int origin;
  int stride;
  int dilation;
  Divisor tiles;
  Divisor patches;  // Only whole patches count.
};

template <int kRank>
struct DirectLayer {
  DirectAxis axes[kRank];
  index_t w_offset;
  index_t y_offset;
  index_t x_channel_stride;
  index_t w_group_stride;
  index_t w_out_stride;
  index_t w_in_stride;
  index_t y_channel_stride;
  Epilogue epilogue;
  Divisor channel_tiles;
  Divisor out_channels;  // The channels are those of one group.
  int in_channels;
  unsigned rounds;  // Input channels times patches, on all axes but the last.
  unsigned threads;
};

// A thread's outputs along one axis, the taps of a patch, and the samples between each.
template <int kOutputCount, int kOutputStep, int kTapCount, int kTapStep>
struct Span {
  static constexpr int kOutputs = kOutputCount;
  static constexpr int kStride = kOutputStep;
  static constexpr int kTaps = kTapCount;
  static constexpr int kDilation = kTapStep;
  static constexpr int kWindow = (kOutputs - 1) * kStride + (kTaps - 1) * kDilation + 1;
  template <int kFewer>
  using WithTaps = Span<kOutputs, kStride, kFewer, kDilation>;
};

// How memory is read and written. A vector holds kChannels channels, which needs one input and one
// output channel a group; or, unless channels are innermost, kLoadRun or kStoreRun columns. Either
// way kLoadRun columns are in the padding all or none, counting from kLead before a window.
// kColumnPitch, if not zero, is the elements from column to column in x and y, and from tap to tap.
template <bool kInner, int kChannelCount, int kLoaded, int kLeading, int kStored, int kColumnPitch,
          Boundary kRule>
struct Access {
  static_assert(kInner ? kStored == 1 : kChannelCount == 1, "a vector runs along one axis");
  static constexpr bool kChannelsInner = kInner;
  static constexpr int kChannels = kChannelCount;
  static constexpr int kLoadRun = kLoaded;
  static constexpr int kLead = kLeading;
  static constexpr int kStoreRun = kStored;
  static constexpr Boundary kBoundary = kRule;

  // A constant stride becomes part of each load or store, and saves an instruction or two.
  template <typename E>
  __device__ static index_t pitch(int run_time_stride) {
    return kColumnPitch > 0 ? int{kColumnPitch * sizeof(E)} : run_time_stride;
  }
};

// Loads the samples of one row, channels innermost. `row` points at column `first`.
template <typename Io, typename T, typename X, int kCount>
__device__ __forceinline__ void load_window(T (&window)[kCount], const X* row, bool inside,
                                            int first, const DirectAxis& cols) {
  constexpr int kLength = Io::kChannelsInner ? Io::kChannels : Io::kLoadRun;
  using Samples = Vector<X, kLength>;
  const index_t stride = !Io::kChannelsInner && kLength > 1 ? index_t{sizeof(X)}
                                                            : Io::template pitch<X>(cols.x_stride);
#pragma unroll
  for (int i = 0; i < kCount; i += kLength) {
    const int in_run = i / Io::kChannels % Io::kLoadRun;
    int col = first + i / Io::kChannels - in_run;
    const bool present = find_source<Io::kBoundary>(col, cols.n) && inside;
    const X* const source = add_bytes(row, (col - first + in_run) * stride);
    const Samples samples = load_or_zero(reinterpret_cast<const Samples*>(source), present);
#pragma unroll
    for (int k = 0; k < kLength; ++k) {
      window[i + k] = convert<T>(samples.items[k]);
    }
  }
}

// Applies the patch of taps at `w` to the window that begins at `first_row` and `first_col`.
template <typename Rows, typename Cols, typename Io, typename T, typename X, typename W>
__device__ __forceinline__ void apply_patch(
    T (&sums)[Rows::kOutputs][Cols::kOutputs * Io::kChannels], const X* plane, bool inside,
    const W* w, int first_row, int first_col, const DirectAxis& rows, const DirectAxis& cols) {
  constexpr int kChannels = Io::kChannels;
  first_col -= Io::kLead;
  const X* const corner = opaque(
      add_bytes(plane, index_t{first_row} * rows.x_stride + index_t{first_col} * cols.x_stride));
  T taps[Rows::kTaps][Cols::kTaps][kChannels];
#pragma unroll
  for (int r = 0; r < Rows::kWindow; ++r) {
    int row = first_row + r;
    const bool present = find_source<Io::kBoundary>(row, rows.n) && inside;
    T window[round_up(Io::kLead + Cols::kWindow, Io::kLoadRun) * kChannels];
    const X* const line = opaque(add_bytes(corner, index_t{row - first_row} * rows.x_stride));
    load_window<Io>(window, line, present, first_col, cols);

#pragma unroll
    for (int j = 0; j < Rows::kTaps; ++j) {
      const int below = r - j * Rows::kDilation;
      if (below < 0 || below % Rows::kStride != 0 || below / Rows::kStride >= Rows::kOutputs) {
        continue;
      }
      const W* const tap_row = opaque(add_bytes(w, index_t{j} * rows.w_stride));
#pragma unroll
      for (int k = 0; k < Cols::kTaps; ++k) {
        if (below == 0) {  // A row of taps takes up registers only from its first use on.
          const auto tap = load_or_zero(reinterpret_cast<const Vector<W, kChannels>*>(
              add_bytes(tap_row, k * Io::template pitch<W>(cols.w_stride))));
#pragma unroll
          for (int channel = 0; channel < kChannels; ++channel) {
            taps[j][k][channel] = convert<T>(tap.items[channel]);
          }
        }
#pragma unroll
        for (int i = 0; i < Cols::kOutputs * kChannels; ++i) {
          const int col = Io::kLead + i / kChannels * Cols::kStride + k * Cols::kDilation;
          T& sum = sums[below / Rows::kStride][i];
          sum =
              multiply_add(taps[j][k][i % kChannels], window[col * kChannels + i % kChannels], sum);
        }
      }
    }
  }
}

// Finds this thread's tile on each axis, and returns its tile of channels.
template <bool kChannelsInner, int kRank>
__device__ inline unsigned locate(int (&tile)[kRank], unsigned index,
                                  const DirectLayer<kRank>& layer) {
  constexpr int kDepth = kRank - 3, kRow = kRank - 2, kCol = kRank - 1;
  const auto peel = [&](int axis) { tile[axis] = layer.axes[axis].tiles.peel(index); };
  unsigned channel_tile;
  if constexpr (kChannelsInner) {
    channel_tile = layer.channel_tiles.peel(index);
    peel(kDepth);
    peel(kCol);
    peel(kRow);
  } else {
    peel(kCol);
    peel(kDepth);
    peel(kRow);
    channel_tile = layer.channel_tiles.peel(index);
  }
#pragma unroll
  for (int axis = kDepth - 1; axis >= 0; --axis) {
    peel(axis);
  }
  return channel_tile;
}

template <typename Io, typename Op, typename Y, typename T, int kRows, int kCount>
__device__ __forceinline__ void store_sums(Y* y, const T (&sums)[kRows][kCount], const Op& op,
                                           int rows_left, int cols_left, index_t row_stride,
                                           index_t col_stride) {
  constexpr int kLength = Io::kChannels * Io::kStoreRun;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    Y* const line = opaque(add_bytes(y, row * row_stride));
#pragma unroll
    for (int i = 0; i < kCount; i += kLength) {
      const int col = i / Io::kChannels;
      T run[kLength];
#pragma unroll
      for (int k = 0; k < kLength; ++k) {
        run[k] = sums[row][i + k];
      }
      Y* const target =
          add_bytes(line, col * (Io::kStoreRun > 1 ? index_t{sizeof(Y)} : col_stride));
      op.store(target, run, row < rows_left && col < cols_left);
    }
  }
}

// A row of taps is one patch or, with kLongRows, several and then kTailTaps more. Without
// kManyRounds there is one row of patches in all. A loop that compiles away frees registers.
template <typename X, typename W, typename Y, typename T, int kRank, typename Rows, typename Cols,
          bool kManyRounds, bool kLongRows, int kTailTaps, typename Io, typename Op, int kThreads,
          int kMinBlocks>
__global__ __launch_bounds__(kThreads, kMinBlocks) void direct_layer(
    const X* __restrict__ x, const W* __restrict__ w, const Y* __restrict__ bias,
    const Y* __restrict__ residual, Y* __restrict__ y,
    const __grid_constant__ DirectLayer<kRank> layer) {
  static_assert(kRank >= 3, "the host adds axes of one sample");
  constexpr int kRow = kRank - 2, kCol = kRank - 1;
  const DirectAxis& rows = layer.axes[kRow];
  const DirectAxis& cols = layer.axes[kCol];
  const unsigned thread = blockIdx.x * kThreads + threadIdx.x;
  wait_for_earlier_kernels();  // The branch below keeps the loads from moving ahead of this.
  if (thread >= layer.threads) {
    return;
  }
  int first[kRank];  // This thread's first output.
  const unsigned channel = locate<Io::kChannelsInner>(first, thread, layer) * Io::kChannels;
  first[kRow] *= Rows::kOutputs;
  first[kCol] *= Cols::kOutputs;
  unsigned group = channel;
  const unsigned out = layer.out_channels.peel(group);
  x = add_bytes(x, group * layer.in_channels * layer.x_channel_stride);
  w = add_bytes(w, layer.w_offset + group * layer.w_group_stride + out * layer.w_out_stride);

  T sums[Rows::kOutputs][Cols::kOutputs * Io::kChannels];
#pragma unroll
  for (int c = 0; c < Io::kChannels; ++c) {
    const T start = convert<T>(layer.epilogue.load_bias(bias, channel + c));
#pragma unroll
    for (int i = 0; i < Rows::kOutputs * Cols::kOutputs; ++i) {
      sums[i / Cols::kOutputs][i % Cols::kOutputs * Io::kChannels + c] = start;
    }
  }

#pragma unroll 1
  for (unsigned round = 0; round < (kManyRounds ? layer.rounds : 1); ++round) {
    unsigned rest = round;
    const int tap_row = rows.patches.peel(rest) * Rows::kTaps;
    const X* plane = x;
    const W* taps = add_bytes(w, index_t{tap_row} * rows.w_stride);
    bool inside = true;
#pragma unroll
    for (int a = kRow - 1; a >= 0; --a) {
      const DirectAxis& axis = layer.axes[a];
      const int tap = axis.patches.peel(rest);
      int index = axis.origin + first[a] * axis.stride + tap * axis.dilation;
      inside &= find_source<Io::kBoundary>(index, axis.n);
      plane = add_bytes(plane, index_t{index} * axis.x_stride);
      taps = add_bytes(taps, index_t{tap} * axis.w_stride);
    }
    plane = add_bytes(plane, rest * layer.x_channel_stride);
    taps = add_bytes(taps, rest * layer.w_in_stride);

    const int row = rows.origin + first[kRow] * rows.stride + tap_row * rows.dilation;
    int col = cols.origin + first[kCol] * cols.stride;
#pragma unroll 1
    for (unsigned patch = 0; patch < (kLongRows ? cols.patches.value : 1); ++patch) {
      apply_patch<Rows, Cols, Io>(sums, plane, inside, opaque(taps), row, col, rows, cols);
      taps = add_bytes(taps, index_t{Cols::kTaps} * cols.w_stride);
      col += Cols::kTaps * cols.dilation;
    }
    if constexpr (kTailTaps > 0) {
      using Tail = typename Cols::template WithTaps<kTailTaps>;
      apply_patch<Rows, Tail, Io>(sums, plane, inside, taps, row, col, rows, cols);
    }
  }

  const Op op(layer.epilogue, residual, y);
  y = add_bytes(y, layer.y_offset + channel * layer.y_channel_stride);
#pragma unroll
  for (int a = 0; a < kRank; ++a) {
    y = add_bytes(y, index_t{first[a]} * layer.axes[a].y_stride);
  }
  store_sums<Io>(opaque(y), sums, op, rows.outputs - first[kRow], cols.outputs - first[kCol],
                 rows.y_stride, Io::template pitch<Y>(cols.y_stride));
}

}  // namespace cuconv
