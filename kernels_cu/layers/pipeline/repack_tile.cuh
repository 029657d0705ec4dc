// A run of positions by a chunk of channels of an operand, in the registers of a block.
#pragma once

#include "common/warp.cuh"
#include "layers/pipeline/sample_box.cuh"

namespace cuconv::pipeline {

constexpr int kRepackThreads = 256;
constexpr int kRepackPositions = 128;

// cuconv/_layers/algorithms/repacking.py fills this struct.
struct TiledBox {
  SampleBox box;
  int corner[kAxes];
  Divisor chunks;
  Divisor groups;
};

// A thread holds kEach *pieces*, each of kPieceVectors vectors of neighbouring channels.
template <typename E, int kChannels, int kPieceVectors, bool kChannelsInner, Boundary kBoundary>
struct RepackTile {
  static constexpr int kVectors = kChannels / kVectorLength<E>;
  static constexpr int kPieces = kVectors / kPieceVectors;
  static constexpr int kEach = kRepackPositions * kPieces / kRepackThreads;

  unsigned chunk;
  unsigned group;
  unsigned first_position;
  Vector16<E> vectors[kEach * kPieceVectors];

  // Neighbouring threads read along whichever axis lies together.
  __device__ __forceinline__ RepackTile(const E* operand, const TiledBox& job, unsigned index) {
    chunk = job.chunks.peel(index);
    group = job.groups.peel(index);
    first_position = index * kRepackPositions;
    const auto sample = [&](unsigned position) {
      return Sample<E, kBoundary>(operand, job.box, job.corner, first_position + position, group);
    };
    const auto channel = [&](unsigned vector) {
      return (chunk * kVectors + vector) * kVectorLength<E>;
    };
    if constexpr (kChannelsInner) {
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        sample(position(i))
            .template read<kPieceVectors>(vectors + i * kPieceVectors,
                                          channel(piece() * kPieceVectors));
      }
    } else {
      sample(threadIdx.x % kRepackPositions)
          .template read<kEach * kPieceVectors>(vectors, channel(first_read_vector()));
    }
  }

  // After this, a thread has the same `piece()` of each `position(i)`.
  __device__ __forceinline__ void put_channels_inner() {
    if constexpr (!kChannelsInner) {
      // An odd pitch avoids bank conflicts.
      auto* const rows = shared_memory<Vector16<E>[kVectors + 1]>();
#pragma unroll
      for (int i = 0; i < kEach * kPieceVectors; ++i) {
        rows[threadIdx.x % kRepackPositions][first_read_vector() + i] = vectors[i];
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kEach * kPieceVectors; ++i) {
        vectors[i] = rows[position(i / kPieceVectors)][piece() * kPieceVectors + i % kPieceVectors];
      }
    }
  }

  __device__ static unsigned piece() {
    return threadIdx.x % kPieces;
  }

  __device__ static unsigned position(int i) {
    return (i * kRepackThreads + threadIdx.x) / kPieces;
  }

 private:
  __device__ static unsigned first_read_vector() {
    return threadIdx.x / kRepackPositions * kEach * kPieceVectors;
  }
};

}  // namespace cuconv::pipeline
