// The sparse layers' loader for the GEMM's main loop.
//
// A step is one chunk of channels of one tap that the tile has. So the pipeline runs on from tap to
// tap, and stays full even when each tap is a single step.
#pragma once

#include "common/divisor.cuh"
#include "common/epilogue.cuh"
#include "common/gemm/main_loop.cuh"
#include "sparse/schedule.cuh"

namespace cuconv {

// cuconv/_sparse/algorithms/sparse_gemm.py fills it. Strides count bytes.
struct SparseLayer {
  index_t x_row_stride;
  index_t x_channel_stride;
  index_t x_chunk_stride;
  index_t y_row_stride;
  index_t y_channel_stride;
  Epilogue epilogue;
  int in_channels;
  int out_channels;
  int chunks;
  int taps;
  int mask_words;
  unsigned record_stride;
  // The taps' lists of sources lie this far apart. It is zero if they have one list.
  unsigned tap_stride;
  Divisor column_tiles;
};

// How a step's rows are copied: kMmaSteps k-steps of each, in pieces of kPieceBytes. With kAsync, a
// piece lies together and aligned in x. `Stride` is unsigned if that holds the row stride.
template <int kMmaStepsAStep, int kBytes, bool kTogether, typename RowStride>
struct RowCopy {
  static constexpr int kMmaSteps = kMmaStepsAStep;
  static constexpr int kPieceBytes = kBytes;
  static constexpr bool kAsync = kTogether;
  using Stride = RowStride;
};

template <typename MmaPolicy, typename Copy>
class GatherLoader {
 public:
  using X = typename MmaPolicy::Left;
  using Tile = typename MmaPolicy::Tile;
  using Rows = SwizzledRows<Word<X>, Tile, Copy::kMmaSteps>;
  using Columns = Select<MmaPolicy::kAsync, SwizzledColumns<Tile>,
                         PackedColumns<Word<X>, Tile, MmaPolicy::kRightParts>>;

  // The tile begins at `first_row` of the record's band.
  __device__ GatherLoader(const X* x, const unsigned char* weights, const Record<const int>& record,
                          const SparseLayer& layer, unsigned first_row, unsigned column_tile)
      : x_(x),
        weights_(weights + index_t{column_tile} * layer.chunks * layer.taps * kWeightBytes),
        sources_(record.sources() + first_row),
        masks_(record.masks() + first_row / kStripRows),
        layer_(layer),
        own_x_(opaque(add_bytes(x, own_byte() / sizeof(X) * layer.x_channel_stride))),
        own_weights_(opaque(weights_ + threadIdx.x * sizeof(Vector16))),
        own_sources_(opaque(sources_ + first_copied_row() + lane() % kCopiedRows)) {
    find_next_tap();
  }

  __device__ unsigned steps() const {
    int taps = 0;
    for (int word = 0; word < layer_.mask_words; ++word) {
      taps += __popc(mask_of<Tile::kRows>(word, 0));
    }
    return greater(taps * layer_.chunks, 1);
  }

  // A warp has no k-steps if all its rows lack the step's tap. Warpgroups multiply zeros instead.
  __device__ int mma_steps(unsigned step) const {
    return MmaPolicy::kAsync || (busy_steps_ >> step % 32 & 1) ? Copy::kMmaSteps : 0;
  }

  __device__ void fetch(unsigned step, int stage) {
    busy_steps_ = (busy_steps_ & ~(1u << step % 32)) | busy_ << step % 32;
    const unsigned first = shared_address(buffer(stage));
    if (MmaPolicy::kAsync || busy_) {
      fetch_rows(first);
    }
    fetch_weights(first + Rows::kBytes);
    if (++chunk_ == layer_.chunks) {
      chunk_ = 0;
      find_next_tap();
    }
  }

  __device__ Rows rows(int stage) const {
    return {shared_address(buffer(stage))};
  }

  __device__ Columns columns(int stage) const {
    return {buffer(stage) + Rows::kBytes};
  }

  // One sum of the tile again, slowly, over only the taps that its row has. It ends at a NaN.
  template <typename T>
  __device__ T sum_over_neighbors(unsigned row, unsigned column) const {
    T sum = 0;
#pragma unroll 1
    for (int tap = 0; tap < layer_.taps && sum == sum; ++tap) {
      const bool listed = mask_of<kStripRows>(tap / kMaskBits, row) >> tap % kMaskBits & 1;
      const int source = listed ? add_strides(sources_, tap, layer_.tap_stride)[row] : -1;
#pragma unroll 1
      for (int channel = 0; source >= 0 && channel < layer_.in_channels && sum == sum; ++channel) {
        const X* const feature =
            add_bytes(x_, source * layer_.x_row_stride + channel * layer_.x_channel_stride);
        const index_t step = index_t{channel / kChunkChannels} * layer_.taps + tap;
        const Columns packed{weights_ + step * kWeightBytes};
        X weight = packed.template element<X>(channel % kChunkChannels, column);
        if constexpr (MmaPolicy::kRightParts == 2) {
          const X low = packed.low_parts().template element<X>(channel % kChunkChannels, column);
          weight = joined(weight, low);
        }
        sum = multiply_add(convert<T>(*feature), convert<T>(weight), sum);
      }
    }
    return sum;
  }

 private:
  static constexpr int kWeightBytes = Copy::kMmaSteps * Columns::kMmaStepBytes;
  static constexpr int kWeightVectors = kWeightBytes / 16;
  static constexpr int kChunkChannels = Rows::kRowBytes / sizeof(X);
  // The warps that multiply the same rows share their copying, so they skip the same steps.
  static constexpr int kWarpRows = greater(16 * Tile::kDown, kStripRows);
  static constexpr int kCopiedRows = Tile::kRows / (Tile::kThreads / kWarp);
  static constexpr int kRowPieces = Rows::kRowBytes / Copy::kPieceBytes;
  static constexpr int kRowsAtOnce = kWarp / kRowPieces;
  static_assert(kBandRows % Tile::kRows == 0 && kWarpRows % kStripRows == 0,
                "tiles divide a band, and strips divide a warp's rows");
  static_assert(kCopiedRows % kRowsAtOnce == 0, "every lane has a piece to copy");
  using Vector16 = Vector<unsigned, 4>;
  using Piece = Vector<X, Copy::kPieceBytes / sizeof(X)>;

  __device__ static unsigned char* buffer(int stage) {
    return shared_memory<unsigned char>() + stage * (Rows::kBytes + kWeightBytes);
  }

  __device__ static unsigned first_copied_row() {
    return Tile::warp_row() + Tile::warp_column() / (8 * Tile::kAcross) * kCopiedRows;
  }

  // Where this lane's piece begins in a row of the step.
  __device__ static unsigned own_byte() {
    return lane() % kRowPieces * Copy::kPieceBytes;
  }

  // The taps of kRows rows, from the strip of `row` on.
  template <int kRows>
  __device__ unsigned mask_of(int word, unsigned row) const {
    using Masks = Vector<unsigned, kRows / kStripRows>;
    const Masks masks =
        *reinterpret_cast<const Masks*>(masks_ + word * kBandStrips + row / kStripRows);
    unsigned mask = 0;
#pragma unroll
    for (const unsigned strip : masks.items) {
      mask |= strip;
    }
    return mask;
  }

  // The tap's sources arrive while a step is multiplied.
  __device__ void find_next_tap() {
    while (taps_left_ == 0 && word_ + 1 < layer_.mask_words) {
      ++word_;
      taps_left_ = mask_of<Tile::kRows>(word_, 0);
      warp_taps_ = mask_of<kWarpRows>(word_, Tile::warp_row());
    }
    const int bit = greater(__ffs(taps_left_) - 1, 0);
    tap_ = word_ * kMaskBits + bit;
    busy_ = (taps_left_ & warp_taps_) >> bit & 1;
    taps_left_ &= taps_left_ - 1;
    const int* const sources = add_strides(own_sources_, tap_, layer_.tap_stride);
#pragma unroll
    for (int row = 0; row < kCopiedRows; row += kWarp) {
      tap_sources_[row / kWarp] = load_or_zero(sources + row, busy_);
    }
  }

  // Absent rows, and channels past the last, become zeros.
  __device__ void fetch_rows(unsigned origin) const {
    const X* const first = opaque(add_strides(own_x_, chunk_, layer_.x_chunk_stride));
    const auto row_stride = static_cast<typename Copy::Stride>(layer_.x_row_stride);
    const int channels =
        busy_ * layer_.in_channels - chunk_ * kChunkChannels - own_byte() / sizeof(X);
    const unsigned own_row = lane() / kRowPieces;
#pragma unroll
    for (int row = 0; row < kCopiedRows; row += kRowsAtOnce) {
      const int source = shuffle(tap_sources_[row / kWarp], row % kWarp + own_row);
      const X* const features = add_strides(first, source, row_stride);
      const unsigned offset = Rows::offset(first_copied_row() + row % 8 + own_row, own_byte());
      Piece* const target =
          add_bytes(shared_at<Piece>(opaque(origin + offset)), row / 8 * 8 * Rows::kRowBytes);
      if constexpr (Copy::kAsync) {
        copy_async_or_zero(target, reinterpret_cast<const Piece*>(features),
                           source >= 0 && channels > 0);
      } else {
        Piece piece;
#pragma unroll
        for (int i = 0; i < kWordElements<X>; ++i) {
          piece.items[i] = load_or_zero(add_bytes(features, i * layer_.x_channel_stride),
                                        source >= 0 && i < channels);
        }
        *target = piece;
      }
    }
  }

  __device__ void fetch_weights(unsigned origin) const {
    const auto* const source = reinterpret_cast<const Vector16*>(
        add_strides(own_weights_, chunk_ * layer_.taps + tap_, kWeightBytes));
    Vector16* const target =
        shared_at<Vector16>(opaque(origin + Columns::place(threadIdx.x) * sizeof(Vector16)));
#pragma unroll
    for (int vector = 0; vector < kWeightVectors; vector += Tile::kThreads) {
      if (vector + Tile::kThreads <= kWeightVectors || vector + threadIdx.x < kWeightVectors) {
        copy_async(target + vector, source + vector);
      }
    }
  }

  const X* const x_;
  const unsigned char* const weights_;
  const int* const sources_;
  const int* const masks_;
  const SparseLayer& layer_;
  // This thread begins to copy at these places.
  const X* const own_x_;
  const unsigned char* const own_weights_;
  const int* const own_sources_;

  // The next step to be fetched.
  int chunk_ = 0;
  int tap_;
  unsigned busy_;                                       // 1 if this warp's rows have the tap.
  int tap_sources_[(kCopiedRows + kWarp - 1) / kWarp];  // Lane l has those of rows l and l + 32.

  int word_ = -1;
  unsigned taps_left_ = 0;  // These are the tile's remaining taps in that word of the masks.
  unsigned warp_taps_ = 0;
  unsigned busy_steps_ = 0;  // A bit for each step in flight says whether this warp has its tap.
};

}  // namespace cuconv
