// The layers' epilogue: it finishes a thread's sums and stores them straight from its registers.
#pragma once

#include "layers/tiled_layer.cuh"

namespace cuconv {

// Channels are stored kChannelRun at a time, which needs them adjacent and aligned in y.
template <typename Y, typename T, typename Tile, int kChannelRun, int kRank,
          typename Op = OutputOp<>>
class OutputWriter {
 public:
  using ThreadAccumulators = Accumulators<T, Tile>;
  static_assert(ThreadAccumulators::kColumns % kChannelRun == 0, "a thread holds whole runs");

  template <typename Bias>
  __device__ OutputWriter(Y* y, const Bias* bias, const TiledLayer<kRank>& layer,
                          const Block<kRank>& block, const Bias* residual = nullptr)
      : layer_(layer), block_(block), op_(layer.epilogue, residual, y) {
    const unsigned channel = block.column_tile * Tile::kColumns + Tile::warp_column() +
                             result_column<kChannelRun>(quad_member(), 0);
    const unsigned channel_in_y = block.group * layer.out_channels + channel;
    channels_left_ = layer.out_channels - channel;
    // Given one flag, the compiler branches on it and waits for the bias before it loads the phase.
    const int biased = block.split == 0 ? channels_left_ : 0;
    bias = opaque(layer.epilogue.from_channel(bias, channel_in_y));
#pragma unroll
    for (int j = 0; j < ThreadAccumulators::kColumns; ++j) {
      bias_[j] = convert<T>(layer.epilogue.load_bias(bias, column(j), column(j) < biased));
    }
    y_ = add_bytes(y, block.split * layer.y_split_stride + channel_in_y * layer.y_channel_stride +
                          layer.y_rows.template of<Tile::kRows>(first_row()));
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      y_ = add_bytes(y_, first_output(a) * layer.axes[a].y_stride);
    }
  }

  // Stores the sums of `phase`. Further sums are those of the next phases, which must have the same
  // shape and lie next to it in y. They are stored as one vector, to fill the sectors of memory.
  template <typename... More>
  __device__ __forceinline__ void store(const Phase<kRank>& phase,
                                        const More&... accumulators) const {
    constexpr int kPhases = sizeof...(More);
    static_assert(kPhases == 1 || kChannelRun == 1, "a vector runs along one axis");
    unsigned row_ends[kRank];
    Y* first = y_;
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      const TiledAxis& axis = layer_.axes[a];
      const unsigned rest = axis.rest + (phase.first[a] < axis.longer);
      row_ends[a] = (block_.tile[a] < axis.whole_tiles ? axis.tile_outputs : rest)
                    << axis.row_shift;
      first = add_bytes(first, phase.first[a] * axis.phase_stride);
    }
    first = opaque(first);
    const index_t channel_stride = kChannelRun > 1 ? sizeof(Y) : layer_.y_channel_stride;

#pragma unroll
    for (int i = 0; i < ThreadAccumulators::kRows; ++i) {
      bool exists = true;
#pragma unroll
      for (int a = 0; a < kRank; ++a) {
        exists &= ((first_row() + 8 * i) & layer_.axes[a].row_mask) < row_ends[a];
      }
      Y* const row = opaque(add_bytes(first, layer_.y_rows.template of<Tile::kRows>(8 * i)));
#pragma unroll
      for (int j = 0; j < ThreadAccumulators::kColumns; j += kChannelRun) {
        T sums[kChannelRun * kPhases];
        int slot = 0;
#pragma unroll
        for (int k = j; k < j + kChannelRun; ++k) {
          ((sums[slot++] = accumulators.at(i, k) + bias_[k]), ...);
        }
        op_.store(add_bytes(row, column(j) * channel_stride), sums,
                  exists && column(j) < channels_left_);
      }
    }
  }

 private:
  // The distance of accumulator column j from this thread's first channel.
  __device__ static constexpr int column(int j) {
    return result_column<kChannelRun>(0, j);
  }

  __device__ static unsigned first_row() {
    return Tile::warp_row() + quad();
  }

  __device__ index_t first_output(int axis) const {
    return index_t{block_.tile[axis]} * layer_.axes[axis].tile_outputs;
  }

  const TiledLayer<kRank>& layer_;
  const Block<kRank> block_;
  const Op op_;
  Y* y_;
  int channels_left_;
  T bias_[ThreadAccumulators::kColumns];
};

}  // namespace cuconv
