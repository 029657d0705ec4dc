// Copies a box of samples, or the weights, into the form that the TMA reads:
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

// cuconv/_layers/algorithms/pipeline_launch.py fills this struct.
struct Repacking {
  pipeline::SampleBox box;
  int corner[pipeline::kAxes];
  Divisor chunks;
  Divisor groups;
};

template <typename E, int kRowBytes, int kParts, bool kChannelsInner, Boundary kBoundary>
__global__ __launch_bounds__(kRepackThreads) void repack(const E* __restrict__ operand,
                                                         pipeline::Vector16<E>* __restrict__ copy,
                                                         const __grid_constant__ Repacking job) {
  using Vector16 = pipeline::Vector16<E>;
  constexpr int kVectors = kRowBytes / sizeof(Vector16);
  constexpr int kEach = kRepackPositions * kVectors / kRepackThreads;

  unsigned run = blockIdx.x;
  const unsigned chunk = job.chunks.peel(run);
  const unsigned group = job.groups.peel(run);
  const unsigned first_position = run * kRepackPositions;
  const auto sample = [&](unsigned position) {
    return pipeline::Sample<E, kBoundary>(operand, job.box, job.corner, first_position + position,
                                          group);
  };
  const auto channel_of = [&](unsigned vector) {
    return (chunk * kVectors + vector) * kVectorLength<E>;
  };
  // This thread writes one vector of every so many positions.
  const unsigned vector = threadIdx.x % kVectors;
  const auto position_of = [](int i) { return (i * kRepackThreads + threadIdx.x) / kVectors; };

  Vector16 vectors[kEach];
  if constexpr (kChannelsInner) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      sample(position_of(i)).template read<1>(vectors + i, channel_of(vector));
    }
  } else {
    auto* const rows =
        shared_memory<Vector16[kVectors + 1]>();  // An odd pitch avoids bank conflicts.
    const unsigned position = threadIdx.x % kRepackPositions;
    const unsigned first_vector = threadIdx.x / kRepackPositions * kEach;
    sample(position).template read<kEach>(vectors, channel_of(first_vector));
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      rows[position][first_vector + i] = vectors[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      vectors[i] = rows[position_of(i)][vector];
    }
  }

#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const unsigned position = first_position + position_of(i);
    const index_t row = (index_t{position} * job.groups.value + group) * job.chunks.value + chunk;
    pipeline::for_each_part<kParts, E>(vectors[i], [&](int part, Vector16 value) {
      store_whole(copy + (row * kParts + part) * kVectors + vector, value,
                  position < job.box.positions);
    });
  }
}

}  // namespace cuconv
