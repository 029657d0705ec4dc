// A block's tile in separable_filter.cu, and how its threads move samples in and out of it.
//
// An *element* is one channel of one pixel. Channels are interleaved along a tile's rows.
#pragma once

#include "common/boundary.cuh"
#include "common/divisor.cuh"
#include "common/vector.cuh"
#include "common/warp.cuh"
#include "image/combination.cuh"

namespace cuconv {

// Output i meets the samples from i + first on. Strides count elements.
// cuconv/_image/algorithms/separable.py fills these structs.
struct ImageAxis {
  index_t n;
  index_t first;
  index_t x_stride;
  index_t y_stride;
  Divisor tiles;
  Boundary boundary;
};

template <int kAxes>
struct Image {
  ImageAxis columns;
  ImageAxis rows;
  ImageAxis others[kAxes];  // The first has the planes, and any more are a batch.
  index_t x_channel_stride;
  index_t y_channel_stride;
  int planes;  // A block gives so many.
};

// A thread filters a *strip* of kStrip outputs down a column, and a *run* of kRun along a row.
template <int kThreadCount, int kChannelCount, int kColumnCount, int kStripRows, int kStripCount,
          int kRunColumns, int kRowTaps, int kColumnTaps>
struct Tile {
  static constexpr int kThreads = kThreadCount;
  static constexpr int kChannels = kChannelCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kStrip = kStripRows;
  static constexpr int kStrips = kStripCount;
  static constexpr int kRun = kRunColumns;
  static_assert(kRun % 2 == 1, "an odd run puts the lanes' samples into different banks");

  static constexpr int kRows = kStrips * kStrip;
  static constexpr int kSourceRows = kRows + kRowTaps - 1;
  static constexpr int kStripWindow = kStrip + kRowTaps - 1;
  static constexpr int kRunWindow = kRun + kColumnTaps - 1;
  static constexpr int kRuns = (kColumns + kRun - 1) / kRun;
  // These count the elements of a row: with its halo, and of the outputs.
  static constexpr int kSourceWidth = (kColumns + kColumnTaps - 1) * kChannels;
  static constexpr int kWidth = kColumns * kChannels;
  // The pitches differ by whole rows of banks, so a warp that spans two rows has no conflicts.
  static constexpr int kPitch = kRuns * kRun * kChannels;
  static constexpr int kSourcePitch = kPitch + round_up((kColumnTaps - 1) * kChannels, kWarp);
};

// Where a block's outputs begin.
struct Corner {
  index_t column;
  index_t row;
  index_t plane;
  index_t x_offset = 0;  // The offsets are those of the batch alone.
  index_t y_offset = 0;

  // Blocks that share a halo are neighbours, and so find it in the L2 cache.
  template <int kAxes>
  __device__ Corner(const Image<kAxes>& image, int columns, int rows, bool goes_across) {
    unsigned block = blockIdx.x;
    if (goes_across) {
      column = index_t{image.columns.tiles.peel(block)} * columns;
      row = index_t{image.rows.tiles.peel(block)} * rows;
    } else {
      row = index_t{image.rows.tiles.peel(block)} * rows;
      column = index_t{image.columns.tiles.peel(block)} * columns;
    }
    plane = index_t{image.others[0].tiles.peel(block)} * image.planes;
#pragma unroll
    for (int a = 1; a < kAxes; ++a) {
      const unsigned index = image.others[a].tiles.peel(block);
      x_offset += index * image.others[a].x_stride;
      y_offset += index * image.others[a].y_stride;
    }
  }
};

// Loads a thread's strips straight into registers, so x may have any type, offset and strides.
template <typename X, typename Tile>
class StripLoader {
 public:
  static constexpr int kTasks = Tile::kStrips * Tile::kSourceWidth;
  static constexpr int kTurns = (kTasks + Tile::kThreads - 1) / Tile::kThreads;

  // A tile that meets a boundary has a table of its rows.
  struct RowTable {
    index_t offsets[Tile::kSourceRows];  // These count bytes.
    bool is_fill[Tile::kSourceRows];
  };

  template <int kAxes>
  __device__ StripLoader(const X* x, const Image<kAxes>& image, const Corner& corner,
                         RowTable& table)
      : table_(table) {
    const ImageAxis& rows = image.rows;
    const ImageAxis& columns = image.columns;
    const index_t top = corner.row + rows.first;
    const index_t stride = rows.x_stride * index_t{sizeof(X)};
    stride_ = stride;
    is_inside_ = top >= 0 && top + Tile::kSourceRows <= rows.n && stride_ == stride;
    has_fill_ = !is_inside_ && rows.boundary == Boundary::kConstant;
    if (!is_inside_) {
#pragma unroll 1
      for (int i = threadIdx.x; i < Tile::kSourceRows; i += Tile::kThreads) {
        const index_t source = extended_source(top + i, rows.n, rows.boundary);
        table.offsets[i] = greater<index_t>(source, 0) * stride;
        table.is_fill[i] = source < 0;
      }
      __syncthreads();
    }
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const index_t column = corner.column + columns.first + element(turn) / Tile::kChannels;
      const index_t source = extended_source(column, columns.n, columns.boundary);
      has_column_[turn] = source >= 0 && exists(turn);
      first_[turn] = x + corner.x_offset + source * columns.x_stride +
                     element(turn) % Tile::kChannels * image.x_channel_stride +
                     (is_inside_ ? (top + row(turn)) * rows.x_stride : 0);
    }
  }

  __device__ static bool exists(int turn) {
    return (turn + 1) * Tile::kThreads <= kTasks || task(turn) < kTasks;
  }

  __device__ static unsigned element(int turn) {
    return Tile::kStrips == 1 ? task(turn) : task(turn) % Tile::kSourceWidth;
  }

  __device__ static unsigned row(int turn) {
    return Tile::kStrips == 1 ? 0 : task(turn) / Tile::kSourceWidth * Tile::kStrip;
  }

  // Starts the loads of one of x's planes, or of none for a negative index.
  __device__ __forceinline__ void load(index_t plane, index_t plane_stride) {
    has_plane_ = plane >= 0;
    // An address then takes one instruction. With a stride that is plainly the same for all planes,
    // the compiler would keep each of its multiples in two registers.
    const unsigned stride = opaque(static_cast<int>(has_plane_ ? stride_ : 0));
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const X* const first = opaque(first_[turn] + plane * plane_stride);
      if (has_samples(turn) && is_inside_) {
#pragma unroll
        for (int i = 0; i < Tile::kStripWindow; ++i) {
          samples_[turn][i] = *in_global_memory(add_strides(first, i, stride));
        }
      } else if (has_samples(turn)) {
#pragma unroll
        for (int i = 0; i < Tile::kStripWindow; ++i) {
          samples_[turn][i] = *in_global_memory(add_bytes(first, table_.offsets[row(turn) + i]));
        }
      }
    }
  }

  // A strip has none if it lies in the fill of another axis.
  __device__ bool has_samples(int turn) const {
    return has_plane_ && has_column_[turn];
  }

  template <typename T>
  __device__ __forceinline__ void read(T (&window)[Tile::kStripWindow], int turn, T fill) const {
#pragma unroll
    for (int i = 0; i < Tile::kStripWindow; ++i) {
      window[i] = convert<T>(samples_[turn][i]);
    }
    if (has_fill_) {
#pragma unroll
      for (int i = 0; i < Tile::kStripWindow; ++i) {
        window[i] = table_.is_fill[row(turn) + i] ? fill : window[i];
      }
    }
  }

 private:
  __device__ static unsigned task(int turn) {
    return threadIdx.x + turn * Tile::kThreads;
  }

  const RowTable& table_;
  unsigned stride_;  // This counts bytes. A tile whose stride does not fit takes the table too.
  bool is_inside_;
  bool has_fill_;
  bool has_plane_;
  bool has_column_[kTurns];
  const X* first_[kTurns];
  // An `int` converts to a float faster than a narrower integer does.
  Select<kIsInteger<X> && sizeof(X) < 4, int, X> samples_[kTurns][Tile::kStripWindow];
};

// A thread's outputs: kRows below each other, beside those of the neighbouring lanes.
// Unless they are kStaged in shared memory, they are the thread's own strips.
template <typename Y, typename Tile, bool kStaged>
struct ColumnWriter {
  static constexpr int kGroups =
      kStaged ? 1 << floor_log2(lesser(Tile::kThreads / Tile::kWidth, Tile::kRows)) : Tile::kStrips;
  static constexpr int kRows = (Tile::kRows + kGroups - 1) / kGroups;
  static constexpr int kTurns = (kGroups * Tile::kWidth + Tile::kThreads - 1) / Tile::kThreads;

  int slot;  // The first output lies here in the tile.
  int count;
  Y* first;
  index_t stride;  // This counts bytes.

  template <int kAxes>
  __device__ ColumnWriter(Y* y, const Image<kAxes>& image, const Corner& corner, int turn)
      : stride(image.rows.y_stride * index_t{sizeof(Y)}) {
    const unsigned task = threadIdx.x + turn * Tile::kThreads;
    const bool exists = task < kGroups * Tile::kWidth;
    const int row = exists && kGroups > 1 ? task / Tile::kWidth * kRows : 0;
    const unsigned element = task % Tile::kWidth;
    const index_t column = corner.column + element / Tile::kChannels;
    const int rows = clamp_to(image.rows.n - corner.row, Tile::kRows);
    slot = row * Tile::kPitch + element;
    count = exists && column < image.columns.n ? rows - row : 0;
    first = y + corner.y_offset + (corner.row + row) * image.rows.y_stride +
            column * image.columns.y_stride + element % Tile::kChannels * image.y_channel_stride;
  }

  // Stores `result(i, address)` for the i-th output. All come first, since they may load from y.
  template <typename Result>
  __device__ __forceinline__ void store(index_t offset, const Result& result) const {
    Y* const y = opaque(first + offset);
    if (count >= kRows && stride == unsigned(stride)) {
      store_first(y, kRows, unsigned(opaque(static_cast<int>(stride))), result);
    } else if (count > 0) {
      store_first(y, count, stride, result);
    }
  }

  template <typename Stride, typename Result>
  __device__ __forceinline__ static void store_first(Y* y, int outputs, Stride stride,
                                                     const Result& result) {
    Y results[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      results[i] = i < outputs ? result(i, in_global_memory(add_strides(y, i, stride))) : Y{};
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (i < outputs) {
        *in_global_memory(add_strides(y, i, stride)) = results[i];
      }
    }
  }
};

}  // namespace cuconv
