// The pipeline's epilogue: a warpgroup finishes the sums of its 64 channels, and stores them in y.
#pragma once

#include "common/gemm/tile.cuh"
#include "common/mma.cuh"
#include "common/wgmma.cuh"
#include "layers/pipeline/layer.cuh"

namespace cuconv::pipeline {

// All but the first pass through shared memory, a round of columns at a time, because the cache is
// slow to take a sector in pieces. The last two need their vectors adjacent and aligned in y.
enum class Store {
  kSingles,    // Each instruction stores eight neighbouring channels from registers.
  kPositions,  // Each lane stores one column.
  kPairs,      // Each lane stores one column, with both phases of a pair in a vector.
  kChannels,   // Each lane stores vectors of eight 16-bit channels.
};

constexpr int kRoundColumns = 32;
// Each warpgroup has this much, or twice as much if it copies a residual there.
constexpr int kStagingBytes = kRoundColumns * kGroupRows * sizeof(float);

// The accumulators are kAcross fragments of eight columns.
template <typename Y, int kAcross, Store kStore, typename Op>
class Writer {
  using Words = Vector16<unsigned>;
  static constexpr int kColumns = 8 * kAcross;
  // One round is stored while the next is staged, so there are two even if the second is empty.
  static constexpr int kRounds = greater(2, (kColumns + kRoundColumns - 1) / kRoundColumns);
  // Rounds of 16-bit channels take turns at some buffers in the staging. A residual is copied into
  // each as soon as it is free, so more buffers keep more loads in flight.
  static constexpr bool kCopiesResidual = Op::kHasResidual && kStore == Store::kChannels;
  static constexpr int kBuffers = kCopiesResidual ? lesser(4, kRounds) : 2;
  static constexpr int kBufferBytes = kStagingBytes / 2;

 public:
  using Bias = Vector<Y, 2>;  // This is for the thread's two rows.

  __device__ Writer(Y* y, const Y* bias, const Y* residual, const Layer& layer, unsigned shared,
                    unsigned warpgroup)
      : y_(y),
        bias_(bias),
        op_(layer.epilogue, residual, y),
        layer_(layer),
        columns_(shared_at<const Column>(shared + layer.tables.columns)),
        staging_(shared + layer.staging),
        warpgroup_(warpgroup) {}

  // A task calls this first, so that the loads have arrived by its end.
  __device__ __forceinline__ Bias load_bias(const Task& task) const {
    Bias bias;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = task.first_channel + row(half);
      bias.items[half] = layer_.epilogue.load_bias(
          bias_, task.group * layer_.out_channels + channel, channel < layer_.out_channels);
    }
    return bias;
  }

  // A block calls this for its first task. `store` then starts on the residual of each next one.
  __device__ __forceinline__ void start_residual(const Task& task) {
    if constexpr (kCopiesResidual) {
      const Target target = locate(task);
#pragma unroll
      for (int round = 0; round < kBuffers; ++round) {
        copy_residual(target, round);
        next_buffer();
      }
      sync_round<kBuffers - 1>();
    }
  }

  __device__ __forceinline__ void store(const float (&accumulators)[kAcross][4], Bias bias,
                                        const Task& task, const Task& next, bool has_next) {
    const Target target = locate(task);
    const auto sum = [&](int across, int half, int j) {
      return accumulators[across][2 * half + j] + convert<float>(bias.items[half]);
    };
    if constexpr (kStore == Store::kChannels) {
      Target following = locate(next);
      following.channels *= has_next;
      store_channels(sum, target, following);
    } else if constexpr (kStore == Store::kSingles) {
      store_singles(sum, target);
    } else {
      store_positions(sum, target);
    }
  }

 private:
  // The part of y that a warpgroup's sums stand for.
  struct Target {
    Y* first;
    int channels;
    unsigned ends;  // The outputs along each axis, laid out as `Column::place`, and the guards.
    unsigned guards;

    // One subtraction compares all axes: a place past the end borrows its guard.
    __device__ bool has(Column column) const {
      return ((ends - column.place) & guards) == guards;
    }
  };

  __device__ static int row(int half) {
    return warp() % 4 * 16 + 8 * half + quad();
  }

  // Of 16 staged columns, a lane names this vector of this one to `stmatrix` and `ldmatrix`.
  __device__ static int matrix_column() {
    return lane() / 16 * 8 + lane() % 8;
  }

  __device__ static int matrix_vector() {
    return warp() % 4 * 2 + lane() / 8 % 2;
  }

  __device__ Target locate(const Task& task) const {
    index_t offset =
        (task.group * layer_.out_channels + task.first_channel) * layer_.y_channel_stride;
    unsigned ends = layer_.guards;
#pragma unroll
    for (int a = 0; a < kAxes; ++a) {
      const PipelineAxis& axis = layer_.axes[a];
      const int first = task.phase->first[a], before = task.tile[a] * axis.tile_outputs;
      offset += first * axis.phase_stride + before * axis.y_stride;
      const int remaining = axis.outputs + (first < axis.longer) - before;
      ends |= greater(0, lesser(remaining, axis.tile_outputs)) << axis.field;
    }
    return {y_ + offset, layer_.out_channels - task.first_channel, ends, layer_.guards};
  }

  template <typename Sum>
  __device__ __forceinline__ void store_singles(Sum sum, const Target& target) const {
    Y* const rows[2] = {opaque(target.first + row(0) * layer_.y_channel_stride),
                        opaque(target.first + row(1) * layer_.y_channel_stride)};
#pragma unroll
    for (int j = 0; j < 2 * kAcross; ++j) {
      const Column column = columns_[j / 2 * 8 + 2 * quad_member() + j % 2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float sums[] = {sum(j / 2, half, j % 2)};
        op_.store(rows[half] + column.y_offset, sums,
                  target.has(column) && row(half) < target.channels);
      }
    }
  }

  // A warp stages its 16 rows. In a pair it and its twin each store 8 rows of both phases.
  template <typename Sum>
  __device__ __forceinline__ void store_positions(Sum sum, const Target& target) const {
    constexpr int kPhases = kStore == Store::kPairs ? 2 : 1;
    constexpr int kRows = 16 / kPhases;
    const auto staged = [&](unsigned warpgroup, unsigned row, unsigned column) {
      return shared_at<float>(staging_ + warpgroup * kStagingBytes) + row * kRoundColumns +
             (column ^ row % 4 * 8);
    };
    const auto sync = [] {
      kPhases == 2 ? sync_some_threads<2 * kWarp>(1 + warp() % 4) : __syncwarp();
    };
    const unsigned own_phase = kPhases == 2 ? warpgroup_ : 0;
    const int first_row = warp() % 4 * 16 + own_phase * kRows;
    Y* const channels = opaque(target.first - own_phase + first_row * layer_.y_channel_stride);
#pragma unroll
    for (int first = 0; first < kColumns; first += kRoundColumns) {
      const int count = lesser(kRoundColumns, kColumns - first);
#pragma unroll
      for (int i = 0; i < kRoundColumns / 4; ++i) {
        const int part = i / 2 * 8;
        const int half = i % 2;
        if (part < count) {
          const int across = (first + part) / 8;
          float* const place = staged(warpgroup_, row(half), part + 2 * quad_member());
          *reinterpret_cast<Vector<float, 2>*>(place) = {sum(across, half, 0),
                                                         sum(across, half, 1)};
        }
      }
      sync();
      const Column column = columns_[first + lane() % count];
      const int present = lane() < count && target.has(column) ? target.channels - first_row : 0;
      using Run = Vector<Y, kPhases>;
      const auto run_at = [&](int i) {
        return reinterpret_cast<Run*>(channels + column.y_offset + i * layer_.y_channel_stride);
      };
      Run runs[kRows];  // The residual's loads all start before the first store waits for one.
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        runs[i] = op_.residual_of(run_at(i), i < present);
      }
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
#pragma unroll
        for (int phase = 0; phase < kPhases; ++phase) {
          const float total = *staged(warpgroup_ - own_phase + phase, first_row + i, lane());
          runs[i].items[phase] = convert<Y>(op_(total, runs[i].items[phase]));
        }
        store_whole(run_at(i), runs[i], i < present);
      }
      sync();
    }
  }

  // Of every 16 columns, a thread loads and stores this one's `line_vector()`. So eight threads
  // move the 128 bytes of one position.
  __device__ static unsigned line_column() {
    return threadIdx.x % kWarpgroupThreads / 8;
  }

  __device__ static int line_vector() {
    return threadIdx.x % 8;
  }

  // A vector of a round's column, in the present buffer.
  __device__ Words* staged(unsigned column, unsigned vector) const {
    const unsigned buffer = staging_ + (warpgroup_ * kBuffers + buffer_) * kBufferBytes;
    return shared_at<Words>(buffer + column * kGroupRows * sizeof(Y)) + (vector ^ column % 8);
  }

  __device__ void next_buffer() {
    buffer_ = buffer_ + 1 == kBuffers ? 0 : buffer_ + 1;
  }

  // A thread copies to the places from which it has just fetched outputs, so it needs no barrier.
  __device__ __forceinline__ void copy_residual(const Target& target, int round) const {
    const int first = round * kRoundColumns;
#pragma unroll
    for (int line = 0; line < lesser(kRoundColumns, kColumns - first); line += 16) {
      const Column column = columns_[first + line + line_column()];
      const Y* const channels = target.first + 8 * line_vector() + column.y_offset;
      copy_async_or_zero(staged(line + line_column(), line_vector()),
                         op_.residual_at(reinterpret_cast<const Words*>(channels)),
                         target.has(column) && 8 * line_vector() < target.channels);
    }
    close_copy_group();
  }

  // After this, only the residuals of the last kPending rounds may still be on their way.
  template <int kPending>
  __device__ void sync_round() const {
    if constexpr (kCopiesResidual) {
      wait_for_copy_groups<kPending>();
    }
    sync_some_threads<kWarpgroupThreads>(1 + warpgroup_);
  }

  template <typename Sum>
  __device__ __forceinline__ void store_channels(Sum sum, const Target& target,
                                                 const Target& next) {
    static_assert(sizeof(Y) == 2, "stmatrix transposes 16-bit elements");
    Y* const channels = opaque(target.first + 8 * line_vector());
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int first = round * kRoundColumns, count = lesser(kRoundColumns, kColumns - first);
#pragma unroll
      for (int line = 0; line < count; line += 16) {
        Words* const place = staged(line + matrix_column(), matrix_vector());
        unsigned words[4] = {};
        if constexpr (kCopiesResidual) {
          load_matrices<true>(words, place);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int across = (first + line) / 8 + i / 2;
          Y residual[2];
          memcpy(residual, &words[i], sizeof(residual));
          words[i] = round_to_word<Y>(op_(sum(across, i % 2, 0), residual[0]),
                                      op_(sum(across, i % 2, 1), residual[1]));
        }
        store_matrices_transposed(place, words);
      }
      sync_round<kBuffers - 2>();
#pragma unroll
      for (int line = 0; line < count; line += 16) {
        const Column column = columns_[first + line + line_column()];
        const Words words = *staged(line + line_column(), line_vector());
        store_whole(reinterpret_cast<Words*>(channels + column.y_offset), words,
                    target.has(column) && 8 * line_vector() < target.channels);
      }
      if constexpr (kCopiesResidual) {
        copy_residual(round + kBuffers < kRounds ? target : next, (round + kBuffers) % kRounds);
      }
      next_buffer();
    }
  }

  Y* const y_;
  const Y* const bias_;
  const Op op_;
  const Layer& layer_;
  const Column* const columns_;
  const unsigned staging_;
  const unsigned warpgroup_;
  unsigned buffer_ = 0;
};

}  // namespace cuconv::pipeline
