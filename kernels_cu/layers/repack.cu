// Copies a box of samples, or the weights, into the form that the copy engine reads:
//
//   copy[position][group][chunk][part][channel],   with zeros past a group's last channel.
//
// Mapping  One block per chunk of channels and run of positions. Unless the channels already lie
//          together, it transposes them in shared memory, so that both sides move whole lines.
// Cost     One read, and one write of each part.
// Needs    Fewer than 2^31 positions; `copy` aligned to 16 bytes.
#include "layers/pipeline/sample_box.cuh"

namespace cuconv {

constexpr int kRepackThreads = 256;
constexpr int kRepackPositions = 128;

// cuconv/_layers/gpu/repack.py fills this struct.
struct Repacking {
  pipeline::SampleBox box;
  int corner[pipeline::kAxes];
  Divisor chunks;
  Divisor groups;
};

template <typename E, int kRowBytes, int kParts, bool kChannelsInner, Boundary kBoundary>
__global__ __launch_bounds__(kRepackThreads) void repack(const E* __restrict__ operand,
                                                         pipeline::Cell<E>* __restrict__ copy,
                                                         const __grid_constant__ Repacking job) {
  using Cell = pipeline::Cell<E>;
  constexpr int kCells = kRowBytes / sizeof(Cell);
  constexpr int kEach = kRepackPositions * kCells / kRepackThreads;

  unsigned run = blockIdx.x;
  const unsigned chunk = job.chunks.peel(run);
  const unsigned group = job.groups.peel(run);
  const unsigned first_position = run * kRepackPositions;
  const auto sample = [&](unsigned position) {
    return pipeline::Sample<E, kBoundary>(operand, job.box, job.corner, first_position + position,
                                          group);
  };
  const auto channel_of = [&](unsigned cell) { return (chunk * kCells + cell) * kVectorLength<E>; };
  // This thread writes one cell of every so many positions.
  const unsigned cell = threadIdx.x % kCells;
  const auto position_of = [](int i) { return (i * kRepackThreads + threadIdx.x) / kCells; };

  Cell cells[kEach];
  if constexpr (kChannelsInner) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      sample(position_of(i)).template read<1>(cells + i, channel_of(cell));
    }
  } else {
    auto* const rows = shared_memory<Cell[kCells + 1]>();  // An odd pitch avoids bank conflicts.
    const unsigned position = threadIdx.x % kRepackPositions;
    const unsigned first_cell = threadIdx.x / kRepackPositions * kEach;
    sample(position).template read<kEach>(cells, channel_of(first_cell));
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      rows[position][first_cell + i] = cells[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      cells[i] = rows[position_of(i)][cell];
    }
  }

#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const unsigned position = first_position + position_of(i);
    const index_t row = (index_t{position} * job.groups.value + group) * job.chunks.value + chunk;
    pipeline::for_each_part<kParts, E>(cells[i], [&](int part, Cell value) {
      store_whole(copy + (row * kParts + part) * kCells + cell, value,
                  position < job.box.positions);
    });
  }
}

}  // namespace cuconv
