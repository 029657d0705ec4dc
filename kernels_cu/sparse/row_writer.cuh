// The sparse layers' epilogue: it finishes each sum, and stores it in its own output row.
#pragma once

#include "sparse/gather_loader.cuh"

namespace cuconv {

// Channels are stored kChannelRun at a time, which needs them adjacent and aligned in y.
template <typename Y, typename T, typename Tile, int kChannelRun, typename Op>
class RowWriter {
 public:
  using ThreadAccumulators = Accumulators<T, Tile>;
  static_assert(ThreadAccumulators::kColumns % kChannelRun == 0, "a thread holds whole runs");

  // `order` begins with the tile's first row.
  __device__ RowWriter(Y* y, const Y* bias, const Y* residual, const int* order,
                       const SparseLayer& layer, unsigned column_tile)
      : layer_(layer), order_(order), op_(layer.epilogue, residual, y) {
    const int channel = column_tile * Tile::kColumns + Tile::warp_column() +
                        result_column<kChannelRun>(quad_member(), 0);
    y_ = add_bytes(y, channel * layer.y_channel_stride);
    bias_ = layer.epilogue.from_channel(bias, channel);
    channels_left_ = layer.out_channels - channel;
  }

  __device__ __forceinline__ void store(const ThreadAccumulators& accumulators) const {
    int outputs[ThreadAccumulators::kRows];
#pragma unroll
    for (int i = 0; i < ThreadAccumulators::kRows; ++i) {
      outputs[i] = order_[row(i)];
    }
#pragma unroll
    for (int j = 0; j < ThreadAccumulators::kColumns; j += kChannelRun) {
      T biases[kChannelRun];
#pragma unroll
      for (int k = 0; k < kChannelRun; ++k) {
        biases[k] = bias(j + k);
      }
#pragma unroll
      for (int i = 0; i < ThreadAccumulators::kRows; ++i) {
        T sums[kChannelRun];
#pragma unroll
        for (int k = 0; k < kChannelRun; ++k) {
          sums[k] = accumulators.at(i, j + k) + biases[k];
        }
        op_.store(address(outputs[i], j), sums, outputs[i] >= 0 && exists(j));
      }
    }
  }

  // An absent neighbour is a row of zeros, which a weight that is not finite turns into NaN. So
  // every sum that is NaN is taken again by `loader`, and stored again.
  template <typename Loader>
  __device__ __forceinline__ void mend(const ThreadAccumulators& accumulators,
                                       const Loader& loader) const {
    constexpr int kSums = ThreadAccumulators::kRows * ThreadAccumulators::kColumns;
    static_assert(kSums <= 128, "two words have a bit for each sum");
    T totals[ThreadAccumulators::kRows] = {};
#pragma unroll
    for (int s = 0; s < kSums; ++s) {
      totals[s % ThreadAccumulators::kRows] +=
          accumulators.at(s % ThreadAccumulators::kRows, s / ThreadAccumulators::kRows);
    }
    bool all_finite = true;
#pragma unroll
    for (const T total : totals) {
      all_finite &= is_finite(total);
    }
    if (all_finite) {
      return;
    }

    unsigned long long suspects[2] = {};
#pragma unroll
    for (int s = 0; s < kSums; ++s) {
      const T sum = accumulators.at(s % ThreadAccumulators::kRows, s / ThreadAccumulators::kRows);
      suspects[s / 64] |= static_cast<unsigned long long>(sum != sum) << s % 64;
    }
#pragma unroll 1
    for (int s = 0; s < kSums; ++s) {
      const int i = s % ThreadAccumulators::kRows;
      const int j = s / ThreadAccumulators::kRows;
      if (((s < 64 ? suspects[0] : suspects[1]) >> s % 64 & 1) && order_[row(i)] >= 0 &&
          exists(j)) {
        const unsigned column = Tile::warp_column() + j / 2 * 8 + 2 * quad_member() + j % 2;
        const T sums[] = {loader.template sum_over_neighbors<T>(row(i), column) + bias(j)};
        op_.store(address(order_[row(i)], j), sums, true);
      }
    }
  }

 private:
  __device__ static unsigned row(int i) {
    return Tile::warp_row() + quad() + 8 * i;
  }

  // The distance of accumulator column j from this thread's first channel.
  __device__ static constexpr int channel(int j) {
    return result_column<kChannelRun>(0, j);
  }

  __device__ bool exists(int j) const {
    return channel(j) < channels_left_;
  }

  __device__ T bias(int j) const {
    return convert<T>(layer_.epilogue.load_bias(bias_, channel(j), exists(j)));
  }

  __device__ Y* address(int output, int j) const {
    const index_t channel_stride = kChannelRun > 1 ? sizeof(Y) : layer_.y_channel_stride;
    return add_bytes(y_, output * layer_.y_row_stride + channel(j) * channel_stride);
  }

  const SparseLayer& layer_;
  const int* const order_;
  const Op op_;
  Y* y_;
  const Y* bias_;
  int channels_left_;
};

}  // namespace cuconv
