// A block's tile in separable_filter.cu, and how its threads move samples in and out of it.
//
// An *element* is one channel of one pixel. Channels are interleaved along a tile's rows.
#pragma once

#include "common/boundary.cuh"
#include "common/divisor.cuh"
#include "common/vector.cuh"
#include "common/warp.cuh"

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
  int steps;  // A block marches through so many planes, or else down so many tiles.
};

// A thread filters a *strip* of kStrip outputs down a column, and a *run* of kRun along a row.
template <int kThreadCount, int kChannelCount, int kColumnCount, int kStripRows, int kStripCount,
          int kRunColumns, int kRowTaps, int kColumnTaps, bool kEarly>
struct Tile {
  static constexpr int kThreads = kThreadCount;
  static constexpr int kChannels = kChannelCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kStrip = kStripRows;
  static constexpr int kStrips = kStripCount;
  static constexpr int kRun = kRunColumns;
  // The next tile's samples are loaded before the runs, or if registers are short, after them.
  static constexpr bool kLoadsEarly = kEarly;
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

  template <int kAxes>
  __device__ Corner(const Image<kAxes>& image, int columns, int rows, int planes) {
    unsigned block = blockIdx.x;
    column = index_t{image.columns.tiles.peel(block)} * columns;
    row = index_t{image.rows.tiles.peel(block)} * rows;
    plane = index_t{image.others[0].tiles.peel(block)} * planes;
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

  // A tile has a table of its rows if it meets a boundary, or if their stride is no `unsigned`.
  struct RowTable {
    index_t offsets[Tile::kSourceRows];  // These count bytes.
    bool is_fill[Tile::kSourceRows];
  };

  template <int kAxes>
  __device__ StripLoader(const X* x, const Image<kAxes>& image, const Corner& corner,
                         RowTable& table)
      : rows_(image.rows), table_(table) {
    const ImageAxis& columns = image.columns;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const index_t column = corner.column + columns.first + element(turn) / Tile::kChannels;
      const index_t source = extended_source(column, columns.n, columns.boundary);
      has_column_[turn] = source >= 0 && exists(turn);
      columns_[turn] = x + corner.x_offset + source * columns.x_stride +
                       element(turn) % Tile::kChannels * image.x_channel_stride;
    }
  }

  // Turns to the tile whose outputs begin at this row. All threads call this, after a barrier that
  // follows the last `read`.
  __device__ __forceinline__ void move_to(index_t first_row) {
    const index_t top = first_row + rows_.first;
    const index_t stride = rows_.x_stride * index_t{sizeof(X)};
    is_inside_ = top >= 0 && top + Tile::kSourceRows <= rows_.n && stride == unsigned(stride);
    top_offset_ = top * stride;
    if (!is_inside_) {
#pragma unroll 1
      for (int i = threadIdx.x; i < Tile::kSourceRows; i += Tile::kThreads) {
        const index_t source = extended_source(top + i, rows_.n, rows_.boundary);
        table_.offsets[i] = greater<index_t>(source, 0) * stride;
        table_.is_fill[i] = source < 0;
      }
      __syncthreads();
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
    const unsigned stride = opaque(static_cast<int>(has_plane_ ? rows_.x_stride * sizeof(X) : 0));
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const X* const column = columns_[turn] + plane * plane_stride;
      if (has_samples(turn) && is_inside_) {
        const X* const first =
            opaque(add_strides(add_bytes(column, top_offset_), row(turn), stride));
#pragma unroll
        for (int i = 0; i < Tile::kStripWindow; ++i) {
          samples_[turn][i] = load_or_zero(add_strides(first, i, stride));
        }
      } else if (has_samples(turn)) {
#pragma unroll
        for (int i = 0; i < Tile::kStripWindow; ++i) {
          samples_[turn][i] =
              load_or_zero(add_bytes(opaque(column), table_.offsets[row(turn) + i]));
        }
      } else {  // Otherwise the earlier samples would keep their registers through the runs.
#pragma unroll
        for (X& sample : samples_[turn]) {
          sample = X{};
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
    if (!is_inside_ && rows_.boundary == Boundary::kConstant) {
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

  const ImageAxis& rows_;
  RowTable& table_;
  index_t top_offset_;
  bool is_inside_;
  bool has_plane_;
  bool has_column_[kTurns];
  const X* columns_[kTurns];
  X samples_[kTurns][Tile::kStripWindow];
};

// A thread's outputs: kRows below each other, beside those of the neighbouring lanes.
template <typename Y, typename Tile>
struct ColumnWriter {
  static constexpr int kGroups = greater(1, lesser(Tile::kThreads / Tile::kWidth, Tile::kRows));
  static constexpr int kRows = (Tile::kRows + kGroups - 1) / kGroups;
  static constexpr int kTurns = (Tile::kWidth + Tile::kThreads - 1) / Tile::kThreads;

  int slot;  // The first output lies here in the tile.
  int row;
  int most;  // This many of the outputs lie in the tile and in one of y's columns.
  Y* first;

  template <int kAxes>
  __device__ ColumnWriter(Y* y, const Image<kAxes>& image, const Corner& corner, int turn) {
    const unsigned task = threadIdx.x + turn * Tile::kThreads;
    const int element = task % Tile::kWidth;
    const index_t column = corner.column + element / Tile::kChannels;
    const bool exists = task < kGroups * Tile::kWidth && column < image.columns.n;
    row = exists && kGroups > 1 ? task / Tile::kWidth * kRows : 0;
    slot = row * Tile::kPitch + element;
    most = exists ? Tile::kRows - row : 0;
    first = y + corner.y_offset + (corner.row + row) * image.rows.y_stride +
            column * image.columns.y_stride + element % Tile::kChannels * image.y_channel_stride;
  }

  // Stores `result(i, address)` for the i-th output of a tile at this offset, with so many `rows`
  // in y. All results come first, since they may load from y.
  template <typename Result>
  __device__ __forceinline__ void store(index_t offset, int rows, index_t row_stride,
                                        const Result& result) const {
    Y* const y = opaque(first + offset);
    const index_t stride = row_stride * index_t{sizeof(Y)};
    const int count = lesser(most, rows - row);
    if (count >= kRows && stride == unsigned(stride)) {
      store_first(y, kRows, unsigned(opaque(static_cast<int>(stride))), result);
    } else if (count > 0) {
      store_first(y, count, stride, result);
    }
  }

 private:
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
