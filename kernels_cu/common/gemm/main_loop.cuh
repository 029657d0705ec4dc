// The main loop of every implicit GEMM.
//
// The sum over k is taken in steps, each of one or more slices. A step's operands are copied into
// one of kStages buffers in shared memory, while the steps before it are being multiplied.
//
// Multiply  A type from multiply.cuh.
// Loader    Knows what the operands are. All threads call its members alike:
//             steps()                       how many there are, at least one;
//             fetch(step, stage)            starts the copies that fill a stage, in order of steps;
//             slices(step)                  how many the step has;
//             rows(stage), columns(stage)   views, as in operands.cuh.
// Epilogue  Is called with each thread's finished `Sums`.
#pragma once

#include "common/block_copy.cuh"
#include "common/gemm/multiply.cuh"

namespace cuconv {

// Adds the slices [first, last) of a stage that has arrived.
template <typename Multiply, typename Loader>
__device__ __forceinline__ void multiply_slices(Multiply& multiply, const Loader& loader, int stage,
                                                int first, int last) {
  const auto rows = loader.rows(stage);
  const auto columns = loader.columns(stage);
  int slice = first;
#pragma unroll 1
  for (; slice + Multiply::kBatch <= last; slice += Multiply::kBatch) {
    multiply.template add<Multiply::kBatch>(rows, columns, slice);
  }
  if constexpr (Multiply::kBatch > 1) {
#pragma unroll 1
    for (; slice < last; ++slice) {
      multiply.template add<1>(rows, columns, slice);
    }
  }
}

// Calls `consume(step, stage, slices)` for each step in turn, once it has arrived. The flags are
// those of a multiply type: with kAsync, a stage may be read until the next step has been consumed.
template <int kStages, bool kWarpGroups = false, bool kAsync = false, typename Loader,
          typename Consumer>
__device__ __forceinline__ void pipeline(Loader& loader, const Consumer& consume) {
  constexpr int kAhead = kStages - 1 - kAsync;
  static_assert(kAhead >= 1, "one stage is filled while the others are read");
  const unsigned steps = loader.steps();

  // Each turn closes one group of copies, even an empty one, so that groups count steps.
  const auto fetch = [&](unsigned step) {
    if (step < steps) {
      loader.fetch(step, step % kStages);
    }
    close_copy_group();
  };

#pragma unroll 1
  for (unsigned step = 0; step < kAhead; ++step) {
    fetch(step);
  }
  unsigned step = 0;
#pragma unroll 1
  do {
    const int slices = loader.slices(step);
    wait_for_copy_groups<kAhead - 1>();
    if constexpr (kWarpGroups) {
      publish_to_warp_groups();
    }
    // Past this barrier the step has arrived, and the stage to be filled next is free.
    __syncthreads();
    fetch(step + kAhead);
    consume(step, step % kStages, slices);
  } while (++step < steps);
}

// One product over all steps.
template <typename Multiply, int kStages, typename Loader, typename Epilogue>
__device__ __forceinline__ void gemm(Loader& loader, const Epilogue& epilogue) {
  Multiply multiply;
  pipeline<kStages, Multiply::kWarpGroups>(loader, [&](unsigned, int stage, int slices) {
    multiply_slices(multiply, loader, stage, 0, slices);
  });
  epilogue(multiply.result());
}

// A product for each step, whose epilogue is told the step and its stage too.
template <typename Multiply, int kStages, typename Loader, typename Epilogue>
__device__ __forceinline__ void gemm_each_step(Loader& loader, const Epilogue& epilogue) {
  pipeline<kStages>(loader, [&](unsigned step, int stage, int slices) {
    Multiply multiply;
    multiply_slices(multiply, loader, stage, 0, slices);
    epilogue(multiply.result(), step, stage);
  });
}

}  // namespace cuconv
