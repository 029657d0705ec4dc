// The layers' loader for the GEMM's main loop: it stages a step's halo, weights and terms.
#pragma once

#include "common/boundary.cuh"
#include "common/gemm/main_loop.cuh"
#include "layers/tiled_layer.cuh"

namespace cuconv {

// How the halo is copied. One copy moves a cell of kCellWords words of channels, at kRun
// neighbouring positions, and a thread that has found a position copies kCellsEach cells there.
// With kAsync a copy's elements lie together and aligned in x; otherwise they are gathered.
template <int kWords, int kPositions, int kCells, bool kTogether, bool kHasFiller, Boundary kRule>
struct HaloCopy {
  static_assert(kWords == 1 || (kPositions == 1 && kTogether), "wide cells are copied whole");
  static_assert(kPositions == 1 || kRule == Boundary::kZero, "other padding may turn a run round");
  static constexpr int kCellWords = kWords;
  static constexpr int kRun = kPositions;
  static constexpr int kCellsEach = kCells;
  static constexpr bool kAsync = kTogether;
  static constexpr bool kFiller = kHasFiller;
  static constexpr Boundary kBoundary = kRule;
};

template <typename X, typename Tile, typename Copy, int kRank>
class HaloLoader {
 public:
  using Rows = GatheredRows<Word<X>, Tile, Copy::kCellWords, Copy::kFiller>;
  using Columns = PackedColumns<Word<X>, Tile>;

  // `boxes` are the `box_count` of this block's phase.
  __device__ HaloLoader(const X* x, const unsigned char* weights, const int* terms,
                        const TapBox<kRank>* boxes, int box_count, const TiledLayer<kRank>& layer,
                        const Block<kRank>& block)
      : x_(add_bytes(x, block.group * layer.in_channels * layer.x_channel_stride)),
        weights_(weights + index_t{block.group * layer.column_tiles.value + block.column_tile} *
                               layer.chunks.value * layer.slices * Columns::kSliceBytes),
        terms_(terms),
        boxes_(boxes),
        box_count_(box_count),
        layer_(layer),
        block_(block),
        first_row_(layer.stage.halo + layer.halo_rows.template of<Tile::kRows>(Rows::first_row())) {
    if (Copy::kFiller && threadIdx.x < 4) {
      reinterpret_cast<unsigned*>(buffer(0) + layer.stage.zeros)[threadIdx.x] = 0;
    }
  }

  __device__ unsigned steps() const {
    return box_count_ * layer_.chunks.value;
  }

  __device__ int slices(unsigned step) const {
    layer_.chunks.peel(step);
    return boxes_[step].slices;
  }

  __device__ void fetch(unsigned step, int stage) const {
    const unsigned chunk = layer_.chunks.peel(step);
    fetch(boxes_[step], chunk, stage);
  }

  __device__ void fetch(const TapBox<kRank> box, unsigned chunk, int stage) const {
    const index_t first_slice = index_t{chunk} * layer_.slices + box.first_slice;
    if constexpr (Copy::kAsync) {  // It has the furthest to come.
      fetch_halo(box, chunk, stage);
    }
    copy_block_async<Tile::kThreads>(buffer(stage) + layer_.stage.weights,
                                     weights_ + first_slice * Columns::kSliceBytes,
                                     box.slices * Columns::kSliceBytes);
    copy_block_async<Tile::kThreads>(buffer(stage), terms_ + box.first_slice * kSliceWords,
                                     box.slices * kSliceWords * sizeof(int));
    if constexpr (!Copy::kAsync) {  // It waits, so the others start first.
      fetch_halo(box, chunk, stage);
    }
  }

  __device__ Rows rows(int stage, int slice) const {
    return {layer_.halo_rows, first_row_ + stage * layer_.stage.bytes,
            reinterpret_cast<const int*>(buffer(stage)) + slice * kSliceWords,
            static_cast<unsigned>(layer_.stage.zeros)};
  }

  __device__ Columns columns(int stage, int slice) const {
    return {buffer(stage) + layer_.stage.weights + slice * Columns::kSliceBytes};
  }

 private:
  static constexpr int kCellChannels = Copy::kCellWords * kWordElements<X>;
  // Gathering threads load for several positions before they wait for the first.
  static constexpr int kBatch = Copy::kAsync ? 1 : greater(1, 8 / (Copy::kCellsEach * Copy::kRun));
  using Copied = Vector<X, kCellChannels * Copy::kRun>;

  __device__ unsigned char* buffer(int stage) const {
    return shared_memory<unsigned char>() + stage * layer_.stage.bytes;
  }

  __device__ void fetch_halo(const TapBox<kRank>& box, unsigned chunk, int stage) const {
    index_t origin[kRank];
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
      origin[axis] = box.origin[axis] + block_.tile[axis] * layer_.axes[axis].tile_step;
    }
    const unsigned items = layer_.positions.value * layer_.sharers.value;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < items; first += kBatch * Tile::kThreads) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        // Past the end the last item is repeated: a branch would keep the loads apart.
        const unsigned item = i == 0 ? first : lesser(first + i * Tile::kThreads, items - 1);
        fetch_item(item, origin, chunk * layer_.chunk_channels, buffer(stage) + layer_.stage.halo);
      }
    }
  }

  // One thread's share of the cells at one position. Neighbouring items are neighbours in x.
  __device__ void fetch_item(unsigned item, const index_t (&origin)[kRank], int first_channel,
                             unsigned char* halo) const {
    const bool inner = layer_.channels_inner;
    const unsigned minor = (inner ? layer_.sharers : layer_.positions).peel(item);
    const unsigned first_cell = inner ? minor : item;
    unsigned position = inner ? item : minor;
    halo += position * layer_.stage.position_pitch + first_cell * layer_.stage.cell_pitch;

    unsigned channel = first_channel + first_cell * kCellChannels;
    const X* sample = add_bytes(x_, channel * layer_.x_channel_stride);
    bool inside = true;
#pragma unroll
    for (int a = kRank - 1; a >= 0; --a) {
      const TiledAxis& axis = layer_.axes[a];
      index_t index = origin[a] + (a > 0 ? axis.halo.peel(position) : position) * axis.halo_step;
      inside &= find_source<Copy::kBoundary>(index, axis.n);
      sample = add_bytes(sample, index * axis.x_stride);
    }

    const int channel_step = layer_.sharers.value * kCellChannels;
#pragma unroll
    for (int cell = 0; cell < Copy::kCellsEach; ++cell) {
      copy_cell(reinterpret_cast<Copied*>(halo), sample, inside, layer_.in_channels - channel);
      halo += layer_.sharers.value * layer_.stage.cell_pitch;
      channel += channel_step;
      sample = opaque(add_bytes(sample, channel_step * layer_.x_channel_stride));
    }
  }

  // Padding, and channels past the last, become zeros.
  __device__ void copy_cell(Copied* slot, const X* sample, bool inside, int channels_left) const {
    if constexpr (Copy::kAsync) {
      copy_async_or_zero(slot, reinterpret_cast<const Copied*>(sample),
                         inside && channels_left > 0);
    } else {
      using Run = Vector<X, Copy::kRun>;
      Copied gathered;
#pragma unroll
      for (int channel = 0; channel < kCellChannels; ++channel) {
        const X* const source = add_bytes(sample, channel * layer_.x_channel_stride);
        const Run run =
            load_or_zero(reinterpret_cast<const Run*>(source), inside && channel < channels_left);
#pragma unroll
        for (int i = 0; i < Copy::kRun; ++i) {
          gathered.items[i * kCellChannels + channel] = run.items[i];
        }
      }
      *slot = gathered;
    }
  }

  const X* const x_;
  const unsigned char* const weights_;
  const int* const terms_;
  const TapBox<kRank>* const boxes_;
  const int box_count_;
  const TiledLayer<kRank>& layer_;
  const Block<kRank> block_;
  const unsigned first_row_;
};

}  // namespace cuconv
