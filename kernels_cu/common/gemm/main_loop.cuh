// The main loop of every implicit GEMM.
//
// The sum over k is taken in steps, each of one or more k-steps. A step's operands are copied into
// one of kStages buffers in shared memory, while the steps before it are being multiplied.
//
// MmaPolicy A type from mma_policies.cuh.
// Loader    Knows what the operands are. All threads call its members alike:
//             steps()                       how many there are, at least one;
//             fetch(step, stage)            starts the copies that fill a stage, in order of steps;
//             mma_steps(step)               how many k-steps the step has;
//             rows(stage), columns(stage)   views, as in operands.cuh.
// Epilogue  Is called with each thread's finished `Accumulators`.
#pragma once

#include "common/block_copy.cuh"
#include "common/gemm/mma_policies.cuh"

namespace cuconv {

// Adds the k-steps [first, last) of a stage that has arrived.
template <typename MmaPolicy, typename Loader>
__device__ __forceinline__ void multiply_mma_steps(MmaPolicy& policy, const Loader& loader,
                                                   int stage, int first, int last) {
  const auto rows = loader.rows(stage);
  const auto columns = loader.columns(stage);
  int mma_step = first;
#pragma unroll 1
  for (; mma_step + MmaPolicy::kBatch <= last; mma_step += MmaPolicy::kBatch) {
    policy.template add<MmaPolicy::kBatch>(rows, columns, mma_step);
  }
  if constexpr (MmaPolicy::kBatch > 1) {
#pragma unroll 1
    for (; mma_step < last; ++mma_step) {
      policy.template add<1>(rows, columns, mma_step);
    }
  }
}

// Calls `consume(step, stage, mma_steps)` for each step in turn, once it has arrived. The flags are
// those of an MMA policy: with kAsync, a stage may be read until the next step has been consumed.
template <int kStages, bool kWarpgroups = false, bool kAsync = false, typename Loader,
          typename Consumer>
__device__ __forceinline__ void run_stages(Loader& loader, const Consumer& consume) {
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
    const int mma_steps = loader.mma_steps(step);
    wait_for_copy_groups<kAhead - 1>();
    if constexpr (kWarpgroups) {
      publish_to_warpgroups();
    }
    // Past this barrier the step has arrived, and the stage to be filled next is free.
    __syncthreads();
    fetch(step + kAhead);
    consume(step, step % kStages, mma_steps);
  } while (++step < steps);
}

// One product over all steps.
template <typename MmaPolicy, int kStages, typename Loader, typename Epilogue>
__device__ __forceinline__ void gemm(Loader& loader, const Epilogue& epilogue) {
  MmaPolicy policy;
  run_stages<kStages, MmaPolicy::kWarpgroups>(loader, [&](unsigned, int stage, int mma_steps) {
    multiply_mma_steps(policy, loader, stage, 0, mma_steps);
  });
  epilogue(policy.result());
}

// A product for each step, whose epilogue is told the step and its stage too.
template <typename MmaPolicy, int kStages, typename Loader, typename Epilogue>
__device__ __forceinline__ void gemm_each_step(Loader& loader, const Epilogue& epilogue) {
  run_stages<kStages>(loader, [&](unsigned step, int stage, int mma_steps) {
    MmaPolicy policy;
    multiply_mma_steps(policy, loader, stage, 0, mma_steps);
    epilogue(policy.result(), step, stage);
  });
}

}  // namespace cuconv
