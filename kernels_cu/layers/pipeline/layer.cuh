// What pipelined_gemm.cu is told about a layer. tiled_layer.cuh has the formula, and explains
// phases, boxes of taps and halos.
//
// Here a row of the GEMM is an output channel and a column is a position, because a product always
// has 64 rows but may have any multiple of 16 columns: as many as suit the image.
//
// A halo lies in shared memory as the TMA leaves it, with one swizzled row of channels for
// each sample. The columns are a window on those rows, and a tap only moves the window. Columns
// that fall between the lines of the tile are computed and dropped.
//
// Two warpgroups that share a halo take neighbouring tiles of channels, or else a *pair* of
// neighbouring phases with the same number of taps.
//
// cuconv/_layers/algorithms/pipeline_structs.py fills these structs and must match them field for
// field.
#pragma once

#include "common/epilogue.cuh"
#include "common/ring.cuh"
#include "layers/pipeline/sample_box.cuh"

namespace cuconv::pipeline {

constexpr int kGroupRows = 64;

// Tables hold no lengths, so that layers of any size can share them.
struct Phase {
  int first[kAxes];  // The position of its first output.
  int first_box;
  int end_box;
};

struct TapBox {
  int origin[kAxes];  // The first tile's halo begins here.
  int first_tap;
  int end_tap;
};

// A tap, with an entry for each consumer warpgroup.
struct Tap {
  unsigned window[2];  // Bytes from the start of the halo.
  int weight[2];       // This is the tap's index in the weights' TMA map.
};

// Each axis has a field of `place`, with a guard bit above it.
struct alignas(8) Column {
  int y_offset;  // Each block works this out as it copies the table.
  // A field holds the position in the tile plus one. A dropped column has only guards.
  unsigned place;
};

// Where the tables lie in shared memory. They are copied there as one, the columns first.
struct TableLayout {
  unsigned columns;
  unsigned phases;
  unsigned boxes;
  unsigned taps;
  unsigned end;
};

// All offsets and strides in y count elements.
struct PipelineAxis {
  index_t y_stride;      // Neighbouring outputs of one phase lie this far apart.
  index_t phase_stride;  // Neighbours in y lie this far apart, whatever their phases.
  int outputs;           // Each phase has this many outputs.
  int longer;            // A phase whose first output is before this one has one more.
  int tile_outputs;
  int tile_samples;
  unsigned field;  // The lowest bit in `Column::place`.
  unsigned mask;   // The field's bits, without its guard.
};

struct Layer {
  PipelineAxis axes[kAxes];
  SampleBox halo;
  RingLayout halos;
  RingLayout weights;
  TableLayout tables;
  unsigned staging;    // The epilogue's buffer begins here.
  unsigned set_pitch;  // Bytes of the halo from one set of eight columns to the next.
  unsigned guards;
  int chunks;
  int group_chunks;   // This is `chunks`, rounded up to pairs if floats may run as float16.
  int sample_chunks;  // The groups lie this many chunks apart in the map of x.
  int out_channels;   // The channels are those of one group.
  index_t y_channel_stride;
  Epilogue epilogue;
  Divisor phases;  // A pair of phases counts as one.
  Divisor channel_tiles;
  Divisor groups;
  int tile_channels;
  int phase_step;    // The second warpgroup is one phase ahead in a pair, and otherwise none.
  int channel_step;  // Outside a pair it is this many channels ahead.
};

// The box of tiles that one launch computes.
struct Partition {
  Divisor tiles[kAxes];
  int first_tile[kAxes];
  int first_sample[kAxes];  // The array that TMA reads begins at this sample of x.
  unsigned tasks;
};

// One tile of positions, for one phase or pair, and one tile of a group's channels.
struct Task {
  unsigned index;
  const Phase* phase;
  int first_channel;
  int group;
  int tile[kAxes];

  // Tasks that read the same samples are neighbours, and so find them in the cache.
  __device__ Task(unsigned index, const Layer& layer, const Partition& partition, unsigned shared)
      : index(index) {
    phase = shared_at<const Phase>(shared + layer.tables.phases) +
            (layer.phases.peel(index) << layer.phase_step);
    first_channel = layer.channel_tiles.peel(index) * layer.tile_channels;
    group = layer.groups.peel(index);
#pragma unroll
    for (int a = kAxes - 1; a >= 0; --a) {
      tile[a] = partition.first_tile[a] + partition.tiles[a].peel(index);
    }
  }

  __device__ Task part_of(unsigned warpgroup, const Layer& layer) const {
    Task part = *this;
    part.phase += warpgroup * layer.phase_step;
    part.first_channel += warpgroup * layer.channel_step;
    return part;
  }
};

// The order in which a block works, which its producer and its consumers all follow.
struct Schedule {
  const Layer& layer;
  const Partition& partition;
  const unsigned shared;  // The address at which shared memory begins.
  // Whether floats run as float16 products. Those take half the chunks, which in x's copy come in
  // the place of the TF32 ones, and in the weights' copy after them.
  const bool in_halves;

  __device__ Task task(unsigned index) const {
    return Task(index, layer, partition, shared);
  }

  template <typename Visit>
  __device__ __forceinline__ void for_each_task(Visit visit) const {
    for (unsigned index = blockIdx.x; index < partition.tasks; index += gridDim.x) {
      visit(task(index));
    }
  }

  // Calls visit(chunk, box).
  template <typename Visit>
  __device__ __forceinline__ void for_each_halo(const Task& task, Visit visit) const {
    const TapBox* const boxes = shared_at<const TapBox>(shared + layer.tables.boxes);
#pragma unroll 1
    for (int chunk = 0; chunk < (in_halves ? layer.group_chunks / 2 : layer.chunks); ++chunk) {
#pragma unroll 1
      for (int box = task.phase->first_box; box < task.phase->end_box; ++box) {
        visit(chunk, boxes[box]);
      }
    }
  }

  // Calls visit(tap, whether it is the last).
  template <typename Visit>
  __device__ __forceinline__ void for_each_tap(const TapBox& box, Visit visit) const {
    const Tap* const taps = shared_at<const Tap>(shared + layer.tables.taps);
#pragma unroll 1
    for (int tap = box.first_tap, end = box.end_tap; tap < end; ++tap) {
      visit(taps[tap], tap + 1 == end);
    }
  }

  // Where a halo begins along an axis of x.
  __device__ int corner(const Task& task, const TapBox& box, int a) const {
    return task.tile[a] * layer.axes[a].tile_samples + box.origin[a];
  }
};

}  // namespace cuconv::pipeline
