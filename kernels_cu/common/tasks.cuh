// Runs several dependent stages in one launch, where the host's time for more would dwarf the work.
//
// Each block draws a ticket, which names one task of one stage, and waits until all tasks of the
// stages before are finished. Those have lower tickets, so they are already running: unlike a
// barrier across the grid, this cannot deadlock, however few blocks are resident.
//
// The launch needs a word of shared memory, and a block for every task unless its blocks are
// persistent. What an earlier stage writes must not be read through a const __restrict__ pointer or
// `load_or_zero`.
#pragma once

#include "common/types.cuh"

namespace cuconv {

// The counters of a launch, which must start as zeros.
struct Progress {
  unsigned tickets;
  unsigned finished;
};

// Adds one to the counter for the whole block, and gives each thread its earlier value.
__device__ inline unsigned draw_ticket(unsigned& counter, unsigned& shared) {
  if (threadIdx.x == 0) {
    shared = atomicAdd(&counter, 1u);
  }
  __syncthreads();
  return shared;
}

template <bool kPersistent = false>
class Tasks {
 public:
  __device__ explicit Tasks(Progress& progress) : progress_(progress), ticket_(draw()) {}

  // The next stage. One block calls `run(task)` for each task below `count`.
  template <typename Run>
  __device__ __forceinline__ void stage(unsigned count, const Run& run) {
    while (ticket_ - first_ < count) {
      if (threadIdx.x == 0) {
        wait_until_at_least(&progress_.finished, first_);
      }
      __syncthreads();
      run(ticket_ - first_);
      __syncthreads();
      if (threadIdx.x == 0) {
        count_finished(&progress_.finished);
      }
      if constexpr (!kPersistent) {
        break;
      }
      ticket_ = draw();
    }
    first_ += count;
  }

 private:
  Progress& progress_;
  unsigned ticket_;
  unsigned first_ = 0;

  __device__ unsigned draw() {
    return draw_ticket(progress_.tickets, *shared_memory<unsigned>());
  }
};

// The tasks for so many items.
__device__ inline unsigned tasks_for(index_t items, int each) {
  return (items + each - 1) / each;
}

}  // namespace cuconv
