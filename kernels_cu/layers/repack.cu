// Copies a box of samples, or the weights, into the form that the copy engine reads:
//
//   copy[position][group][chunk][part][channel],   with zeros past a group's last channel.
//
// Mapping  One block per chunk of channels and run of positions. Unless the channels already lie
//          together, it transposes them in shared memory, so that both sides move whole lines.
// Cost     One read, and one write of each part.
// Needs    Fewer than 2^31 positions; `copy` aligned to 16 bytes.
#include "common/boundary.cuh"
#include "common/divisor.cuh"
#include "common/mma.cuh"
#include "common/vector.cuh"

namespace cuconv {

constexpr int kRepackThreads = 256;
constexpr int kRepackPositions = 128;

// cuconv/_layers/gpu/repack.py fills these structs. Offsets and strides count elements.
struct RepackedAxis {
  index_t stride;
  int n;
  int first;  // It may lie in the padding, unless that is zeros.
  Divisor samples;
};

struct Repacking {
  RepackedAxis axes[4];
  index_t offset;
  index_t group_stride;
  index_t channel_stride;
  unsigned positions;
  int channels;  // Of a group.
  Divisor chunks;
  Divisor groups;

  template <Boundary kBoundary>
  __device__ index_t offset_of(unsigned position) const {
    index_t total = offset;
#pragma unroll
    for (int a = 3; a >= 0; --a) {
      int sample = axes[a].first + axes[a].samples.peel(position);
      find_source<kBoundary>(sample, axes[a].n);
      total += sample * axes[a].stride;
    }
    return total;
  }
};

// A float as the sum of a high and a low part in TF32.
//
// The high part of an infinity is 1 with its sign. So it meets only high parts, which are zero
// where their floats are, and gives what it would in a plain product.
template <int kCheap>
__device__ inline void split(float& high, float& low) {
  const float whole = high;
  high = __uint_as_float(round_to_tf32(__float_as_uint(whole)));
  low = whole - high;
  if constexpr (kCheap) {
    low = __uint_as_float(kCheap == 1 ? round_to_word<BFloat16>(low, high)
                                      : round_to_word<BFloat16>(whole, low));
    low = is_finite(high) ? low : 0;
  } else {
    low = __uint_as_float(round_to_tf32(__float_as_uint(low)));
    if (!is_finite(high)) {
      low = high;
      high = whole < 0 ? -1 : 1;
    }
  }
}

template <typename E, int kRowBytes, int kParts, bool kChannelsInner, Boundary kBoundary,
          int kCheap>
__global__ __launch_bounds__(kRepackThreads) void repack(
    const E* __restrict__ source, Vector<E, kVectorLength<E>>* __restrict__ copy,
    const __grid_constant__ Repacking box) {
  constexpr int kLength = kVectorLength<E>;
  using Cell = Vector<E, kLength>;
  constexpr int kCells = kRowBytes / sizeof(Cell);
  constexpr int kEach = kRepackPositions * kCells / kRepackThreads;

  unsigned run = blockIdx.x;
  const unsigned chunk = box.chunks.peel(run);
  const unsigned group = box.groups.peel(run);
  const unsigned first_position = run * kRepackPositions;
  source += group * box.group_stride;

  const auto read = [&](Cell* cells, int count, unsigned position, unsigned first_cell) {
    const int channel = (chunk * kCells + first_cell) * kLength;
    position = lesser(first_position + position, box.positions - 1);
    const E* const first =
        opaque(source + box.offset_of<kBoundary>(position) + channel * box.channel_stride);
#pragma unroll
    for (int i = 0; i < count * kLength; ++i) {
      cells[i / kLength].items[i % kLength] =
          load_or_zero(first + i * box.channel_stride, i < box.channels - channel);
    }
  };
  // This thread writes one cell of every so many positions.
  const unsigned cell = threadIdx.x % kCells;
  const auto position_of = [](int i) { return (i * kRepackThreads + threadIdx.x) / kCells; };

  Cell cells[kEach];
  if constexpr (kChannelsInner) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      read(cells + i, 1, position_of(i), cell);
    }
  } else {
    auto* const rows = shared_memory<Cell[kCells + 1]>();  // An odd pitch avoids bank conflicts.
    const unsigned position = threadIdx.x % kRepackPositions;
    const unsigned first_cell = threadIdx.x / kRepackPositions * kEach;
    read(cells, kEach, position, first_cell);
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
    const index_t row = (index_t{position} * box.groups.value + group) * box.chunks.value + chunk;
    Cell* const target = copy + row * kParts * kCells + cell;
    if constexpr (kParts == 2) {
      Cell low;
#pragma unroll
      for (int k = 0; k < kLength; ++k) {
        split<kCheap>(cells[i].items[k], low.items[k]);
      }
      store_whole(target + kCells, low, position < box.positions);
    }
    store_whole(target, cells[i], position < box.positions);
  }
}

}  // namespace cuconv
