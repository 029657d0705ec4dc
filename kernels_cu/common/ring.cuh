// A queue in shared memory, which the TMA or some warps fill and other warps empty.
#pragma once

#include "common/tma.cuh"
#include "common/warp.cuh"

namespace cuconv {

// Offsets are from the start of shared memory. Each slot has two barriers, "full" and "empty".
struct RingLayout {
  unsigned first_slot;
  unsigned first_barrier;
  unsigned slots;
  unsigned box_bytes;
  unsigned box_pitch;  // The boxes of one slot lie this far apart.
};

// One thread's place in a ring whose slots hold kBoxes boxes.
template <int kBoxes>
class Ring {
 public:
  __device__ Ring(const RingLayout& layout, unsigned shared) : layout_(layout), shared_(shared) {}

  // All threads call this, before a barrier of the block.
  __device__ void init(unsigned writers, unsigned reading_warps) const {
    if (threadIdx.x < 2 * layout_.slots) {
      init_barrier(full_barrier() + threadIdx.x * kBarrierBytes,
                   threadIdx.x % 2 ? reading_warps : writers);
    }
  }

  // Waits until the next slot is empty, and returns its address.
  __device__ unsigned back() const {
    wait_for_round(empty_barrier(), parity_ ^ 1);
    return slot();
  }

  // Reports that this warp has written its part of the slot, and moves on.
  __device__ void push() {
    __syncwarp();
    if (lane() == 0) {
      arrive(full_barrier());
    }
    advance();
  }

  // Reports that this thread has written its part of the slot, and moves on.
  __device__ void push_own() {
    arrive(full_barrier());
    advance();
  }

  // One thread has the TMA fill the next slot. `corner_of` gives each box's corner.
  template <typename CornerOf>
  __device__ __forceinline__ void push(const TensorMap& map, CornerOf corner_of) {
    const unsigned target = back();
    arrive_announcing(full_barrier(), kBoxes * layout_.box_bytes);
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      load_box(target + box * layout_.box_pitch, map, corner_of(box), full_barrier());
    }
    advance();
  }

  // A whole warp has the TMA fill the next slot. Lane i calls load(target, barrier) for box i.
  template <typename Load>
  __device__ __forceinline__ void push_by_lanes(Load load) {
    const unsigned target = back();
    if (lane() == 0) {
      arrive_announcing(full_barrier(), kBoxes * layout_.box_bytes);
    }
    __syncwarp();
    if (lane() < kBoxes) {
      load(target + lane() * layout_.box_pitch, full_barrier());
    }
    __syncwarp();
    advance();
  }

  // Waits until the next slot is full, and returns its address.
  __device__ unsigned front() const {
    wait_for_round(full_barrier(), parity_);
    return slot();
  }

  // Moves on from that slot, which this warp holds until it passes the result to `release`.
  __device__ unsigned pop() {
    const unsigned ticket = empty_barrier();
    advance();
    return ticket;
  }

  // Moves on, and leaves the slot to a copy of this ring.
  __device__ void advance() {
    if (++index_ == layout_.slots) {
      index_ = 0;
      parity_ ^= 1;
    }
  }

 private:
  __device__ unsigned slot() const {
    return shared_ + layout_.first_slot + index_ * kBoxes * layout_.box_pitch;
  }

  __device__ unsigned full_barrier() const {
    return shared_ + layout_.first_barrier + index_ * 2 * kBarrierBytes;
  }

  __device__ unsigned empty_barrier() const {
    return full_barrier() + kBarrierBytes;
  }

  const RingLayout& layout_;
  const unsigned shared_;
  unsigned index_ = 0;
  unsigned parity_ = 0;
};

// A ticket of zero stands for no slot.
__device__ inline void release(unsigned ticket) {
  if (ticket != 0 && lane() == 0) {
    arrive(ticket);
  }
}

}  // namespace cuconv
