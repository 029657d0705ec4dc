// The layers' loader for the GEMM's main loop: it stages a step's halo, weights and terms.
#pragma once

#include "common/boundary.cuh"
#include "common/gemm/main_loop.cuh"
#include "layers/tiled_layer.cuh"

namespace cuconv {

// How the halo is copied. One copy moves a vector of kVectorWords words of channels, at kRun
// neighbouring positions. With kAsync its elements lie together and aligned in x; otherwise they
// are gathered. An *item* is kVectorsEach copies at one position. Finding it costs more than
// copying, so a thread with only kKeptItems of them keeps them from chunk to chunk. With more, that
// is zero.
template <int kWords, int kPositions, int kVectors, int kKept, bool kTogether, bool kHasFiller,
          Boundary kRule>
struct HaloCopy {
  static_assert(kWords == 1 || (kPositions == 1 && kTogether), "wide vectors are copied whole");
  static_assert(kPositions == 1 || kRule == Boundary::kZero, "other padding may turn a run round");
  static constexpr int kVectorWords = kWords;
  static constexpr int kRun = kPositions;
  static constexpr int kVectorsEach = kVectors;
  static constexpr int kKeptItems = kKept;
  static constexpr bool kAsync = kTogether;
  static constexpr bool kFiller = kHasFiller;
  static constexpr Boundary kBoundary = kRule;
};

template <typename MmaPolicy, typename Copy, int kRank, int kStages>
class HaloLoader {
 public:
  using X = typename MmaPolicy::Left;
  using Tile = typename MmaPolicy::Tile;
  using Rows = GatheredRows<Word<X>, Tile, Copy::kVectorWords, Copy::kFiller>;
  using Columns = Select<MmaPolicy::kWarpgroups, SplitColumns<Tile>,
                         PackedColumns<Word<X>, Tile, MmaPolicy::kRightParts>>;

  __device__ HaloLoader(const X* x, const unsigned char* weights, const int* terms,
                        const TapBox<kRank>* boxes, const Phase<kRank>& phase,
                        const TiledLayer<kRank>& layer, const Block<kRank>& block)
      : first_channel_(block.split * layer.chunks.value * layer.chunk_channels),
        x_(add_bytes(x,
                     (block.group * layer.in_channels + first_channel_) * layer.x_channel_stride)),
        weights_(weights +
                 first_packed_chunk(layer, block) * layer.mma_steps * Columns::kMmaStepBytes),
        terms_(terms),
        boxes_(boxes),
        first_box_(phase.first_box),
        box_count_(phase.boxes),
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

  __device__ int mma_steps(unsigned step) const {
    layer_.chunks.peel(step);
    return box(step).mma_steps;
  }

  __device__ void fetch(unsigned step, int stage) {
    const unsigned chunk = layer_.chunks.peel(step);
    if (chunk == 0) {
      begin(box(step));
    }
    fetch_chunk(chunk, stage);
  }

  // Makes `box` the one whose chunks are fetched.
  __device__ void begin(const TapBox<kRank>& box) {
    box_ = box;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
      box_.origin[axis] += block_.tile[axis] * layer_.axes[axis].tile_step;
    }
#pragma unroll
    for (int i = 0; i < Copy::kKeptItems; ++i) {
      kept_[i] = find_item(threadIdx.x + i * Tile::kThreads);
    }
  }

  __device__ void fetch_chunk(unsigned chunk, int stage) const {
    if constexpr (Copy::kAsync) {  // The halo starts first, because it seldom comes from the cache.
      fetch_halo(chunk, stage);
    }
    const index_t first_mma_step = index_t{chunk} * layer_.mma_steps + box_.first_mma_step;
    copy_block_async<Tile::kThreads>(buffer(stage) + layer_.stage.weights,
                                     weights_ + first_mma_step * Columns::kMmaStepBytes,
                                     box_.mma_steps * Columns::kMmaStepBytes);
    if (chunk < kStages) {  // Later chunks find the terms in their stage.
      copy_block_async<Tile::kThreads>(buffer(stage), terms_ + box_.first_mma_step * kMmaStepWords,
                                       box_.mma_steps * kMmaStepWords * sizeof(int));
    }
    if constexpr (!Copy::kAsync) {  // Gathering waits for its loads, so the copies start first.
      fetch_halo(chunk, stage);
    }
  }

  __device__ Rows rows(int stage) const {
    return {layer_.halo_rows, shared_address(buffer(stage)) + first_row_,
            reinterpret_cast<const int*>(buffer(stage)),
            shared_address(buffer(0)) + layer_.stage.zeros};
  }

  __device__ Columns columns(int stage) const {
    return {buffer(stage) + layer_.stage.weights};
  }

 private:
  static constexpr int kVectorChannels = Copy::kVectorWords * kWordElements<X>;
  // Gathering threads load for several items before they wait for the first.
  static constexpr int kBatch =
      Copy::kAsync ? 1 : greater(1, 8 / (Copy::kVectorsEach * Copy::kRun));
  using Copied = Vector<X, kVectorChannels * Copy::kRun>;

  // An item as it lies in the first chunk.
  struct Item {
    const X* sample;
    int slot;      // The slot is in the first stage, and is negative past the last item.
    int channels;  // The group has this many channels from the item's first on. Padding has none.
  };

  __device__ static index_t first_packed_chunk(const TiledLayer<kRank>& layer,
                                               const Block<kRank>& block) {
    const unsigned column_tile = block.group * layer.column_tiles.value + block.column_tile;
    return index_t{column_tile * layer.splits.value + block.split} * layer.chunks.value;
  }

  __device__ TapBox<kRank> box(unsigned index) const {
    return entry_of(boxes_, first_box_ + index, layer_.first_box);
  }

  __device__ unsigned char* buffer(int stage) const {
    return shared_memory<unsigned char>() + stage * layer_.stage.bytes;
  }

  __device__ unsigned item_count() const {
    return layer_.positions.value * layer_.copiers.value;
  }

  __device__ void fetch_halo(unsigned chunk, int stage) const {
    if constexpr (Copy::kKeptItems > 0) {
#pragma unroll
      for (const Item& item : kept_) {
        copy_item(item, chunk, stage);
      }
    } else {
#pragma unroll 1
      for (unsigned first = threadIdx.x; first < item_count(); first += kBatch * Tile::kThreads) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          copy_item(find_item(first + i * Tile::kThreads), chunk, stage);
        }
      }
    }
  }

  // Neighbouring items are neighbours in x.
  __device__ Item find_item(unsigned index) const {
    const bool exists = index < item_count();
    const bool inner = layer_.channels_inner;
    const unsigned minor = (inner ? layer_.copiers : layer_.positions).peel(index);
    const unsigned vector = inner ? minor : index;
    unsigned position = inner ? index : minor;
    const StageLayout& stage = layer_.stage;
    const int slot = shared_address(buffer(0)) + stage.halo + position * stage.position_pitch +
                     vector * stage.vector_pitch;

    const X* sample = add_bytes(x_, vector * kVectorChannels * layer_.x_channel_stride);
    bool inside = exists;
#pragma unroll
    for (int a = kRank - 1; a >= 0; --a) {
      const TiledAxis& axis = layer_.axes[a];
      index_t at = box_.origin[a] + (a > 0 ? axis.halo.peel(position) : position) * axis.halo_step;
      inside &= find_source<Copy::kBoundary>(at, axis.n);
      sample = add_bytes(sample, at * axis.x_stride);
    }
    const int channels = layer_.in_channels - first_channel_ - vector * kVectorChannels;
    return {opaque(sample), exists ? slot : -1, inside ? channels : 0};
  }

  __device__ void copy_item(const Item& item, unsigned chunk, int stage) const {
    const bool exists = item.slot >= 0;
    if (Copy::kAsync && !exists) {  // Gathers must not branch, or their loads could not overlap.
      return;
    }
    unsigned slot = item.slot + stage * layer_.stage.bytes;
    const X* sample = add_bytes(item.sample, chunk * layer_.x_chunk_stride);
    const int channels = opaque(item.channels - chunk * layer_.chunk_channels);
#pragma unroll
    for (int vector = 0; vector < Copy::kVectorsEach; ++vector) {
      const int channels_left =
          channels - vector * static_cast<int>(layer_.copiers.value) * kVectorChannels;
      if constexpr (Copy::kAsync) {
        copy_async_or_zero(shared_at<Copied>(slot), reinterpret_cast<const Copied*>(sample),
                           channels_left > 0);
      } else {
        const Copied vectors = gather(sample, channels_left);
        if (exists) {
          *shared_at<Copied>(slot) = vectors;
        }
      }
      slot = opaque(slot + layer_.stage.thread_pitch);
      sample = opaque(add_bytes(sample, layer_.x_thread_stride));
    }
  }

  // Channels past the last become zeros.
  __device__ Copied gather(const X* sample, int channels) const {
    using Run = Vector<X, Copy::kRun>;
    Copied vectors;
#pragma unroll
    for (int channel = 0; channel < kVectorChannels; ++channel) {
      const X* const source = add_bytes(sample, channel * layer_.x_channel_stride);
      const Run run = load_or_zero(reinterpret_cast<const Run*>(source), channel < channels);
#pragma unroll
      for (int i = 0; i < Copy::kRun; ++i) {
        vectors.items[i * kVectorChannels + channel] = run.items[i];
      }
    }
    return vectors;
  }

  const int first_channel_;  // This block's split begins here.
  const X* const x_;
  const unsigned char* const weights_;
  const int* const terms_;
  const TapBox<kRank>* const boxes_;
  const int first_box_;
  const int box_count_;
  const TiledLayer<kRank>& layer_;
  const Block<kRank> block_;
  const unsigned first_row_;
  TapBox<kRank> box_;
  Item kept_[greater(Copy::kKeptItems, 1)];
};

}  // namespace cuconv
