// The pipeline's epilogue: a warpgroup adds the bias to its 64 channels, and stores them in y.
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
// Each warpgroup has this much.
constexpr int kStagingBytes = kRoundColumns * kGroupRows * sizeof(float);

template <typename Y, Store kStore>
class Writer {
 public:
  __device__ Writer(Y* y, const Y* bias, const Layer& layer, unsigned shared, unsigned warpgroup)
      : y_(y),
        bias_(bias),
        layer_(layer),
        columns_(shared_at<const Column>(shared + layer.tables.columns)),
        staging_(shared + layer.staging),
        warpgroup_(warpgroup) {}

  // Loads the bias of this thread's two rows. A task calls this first, so that the load has arrived
  // by its end.
  __device__ Vector<Y, 2> load_bias(const Task& task) const {
    Vector<Y, 2> bias;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = task.first_channel + row(half);
      bias.items[half] = layer_.epilogue.load_bias(
          bias_, task.group * layer_.out_channels + channel, channel < layer_.out_channels);
    }
    return bias;
  }

  template <int kAcross>
  __device__ __forceinline__ void store(const float (&accumulators)[kAcross][4], Vector<Y, 2> bias,
                                        const Task& task) {
    const Target target = locate(task);
    const auto output = [&](int across, int half, int j) {
      return accumulators[across][2 * half + j] + convert<float>(bias.items[half]);
    };
    if constexpr (kStore == Store::kChannels) {
      store_channels<kAcross>(output, target);
    } else if constexpr (kStore == Store::kSingles) {
      store_singles<kAcross>(output, target);
    } else {
      store_positions<kAcross>(output, target);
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

  template <int kAcross, typename Output>
  __device__ __forceinline__ void store_singles(Output output, const Target& target) const {
    Y* const rows[2] = {opaque(target.first + row(0) * layer_.y_channel_stride),
                        opaque(target.first + row(1) * layer_.y_channel_stride)};
#pragma unroll
    for (int j = 0; j < 2 * kAcross; ++j) {
      const Column column = columns_[j / 2 * 8 + 2 * quad_member() + j % 2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        store_whole(rows[half] + column.y_offset, convert<Y>(output(j / 2, half, j % 2)),
                    target.has(column) && row(half) < target.channels);
      }
    }
  }

  // A warp stages its 16 rows. In a pair it and its twin each store 8 rows of both phases.
  template <int kAcross, typename Output>
  __device__ __forceinline__ void store_positions(Output output, const Target& target) const {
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
    for (int first = 0; first < 8 * kAcross; first += kRoundColumns) {
      const int count = lesser(kRoundColumns, 8 * kAcross - first);
#pragma unroll
      for (int i = 0; i < kRoundColumns / 4; ++i) {
        const int part = i / 2 * 8;
        const int half = i % 2;
        if (part < count) {
          const int across = (first + part) / 8;
          float* const place = staged(warpgroup_, row(half), part + 2 * quad_member());
          *reinterpret_cast<Vector<float, 2>*>(place) = {output(across, half, 0),
                                                         output(across, half, 1)};
        }
      }
      sync();
      const Column column = columns_[first + lane() % count];
      const int present = lane() < count && target.has(column) ? target.channels - first_row : 0;
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        Vector<Y, kPhases> run;
#pragma unroll
        for (int phase = 0; phase < kPhases; ++phase) {
          run.items[phase] =
              convert<Y>(*staged(warpgroup_ - own_phase + phase, first_row + i, lane()));
        }
        Y* const next = channels + column.y_offset + i * layer_.y_channel_stride;
        store_whole(reinterpret_cast<decltype(run)*>(next), run, i < present);
      }
      sync();
    }
  }

  // Eight threads store the 128 bytes of one position. Rounds use the halves of the staging in
  // turn, and so need one barrier each.
  template <int kAcross, typename Output>
  __device__ __forceinline__ void store_channels(Output output, const Target& target) {
    static_assert(sizeof(Y) == 2, "stmatrix transposes 16-bit elements");
    constexpr int kRowBytes = kGroupRows * sizeof(Y);
    using Words = Vector16<unsigned>;
    const auto staged = [&](unsigned column, unsigned vector) {
      return shared_at<Words>(staging_ + warpgroup_ * kStagingBytes + buffer_ + column * kRowBytes +
                              (vector ^ column % 8) * sizeof(Words));
    };
    const unsigned vector = threadIdx.x % 8;
    Y* const channels = opaque(target.first + 8 * vector);
#pragma unroll
    for (int first = 0; first < 8 * kAcross; first += kRoundColumns) {
      const int count = lesser(kRoundColumns, 8 * kAcross - first);
#pragma unroll
      for (int part = 0; part < count; part += 16) {
        unsigned words[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int across = (first + part) / 8 + i / 2;
          words[i] = round_to_word<Y>(output(across, i % 2, 0), output(across, i % 2, 1));
        }
        store_matrices_transposed(
            staged(part + lane() / 16 * 8 + lane() % 8, warp() % 4 * 2 + lane() / 8 % 2), words);
      }
      sync_some_threads<kWarpgroupThreads>(1 + warpgroup_);
#pragma unroll
      for (int part = 0; part < count; part += 16) {
        const unsigned index = part + threadIdx.x % kWarpgroupThreads / 8;
        const Column column = columns_[first + index];
        const Words words = *staged(index, vector);
        store_whole(reinterpret_cast<Words*>(channels + column.y_offset), words,
                    target.has(column) && static_cast<int>(8 * vector) < target.channels);
      }
      buffer_ ^= kStagingBytes / 2;
    }
  }

  Y* const y_;
  const Y* const bias_;
  const Layer& layer_;
  const Column* const columns_;
  const unsigned staging_;
  const unsigned warpgroup_;
  unsigned buffer_ = 0;
};

}  // namespace cuconv::pipeline
