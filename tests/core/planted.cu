// Reverses 64 numbers through shared memory, with one bug planted for each value of kBug.
#include "common/dft.cuh"
#include "common/vector.cuh"

namespace cuconv {

enum Bug {
  kNone,
  kReadPastEnd,
  kWriteBeforeStart,
  kSharedOverrun,
  kMisalignedVector,
  kPointsInMemory,
  kPowersInMemory,
  kMissingBarrier,
  kWarpBarrierOnly,
  kDivergentBarrier,
  kMissingWait,
  kWaitForTooFew,
  kUnwrittenOutput,
  kWinnerTakesAll,
  kWaitForLaterBlock,
};

template <Bug kBug>
__global__ void planted(const float* x, float* y, int last) {
  float* const staged = shared_memory<float>();
  const int i = threadIdx.x;
  copy_async(staged + i, x + i);
  close_copy_group();
  close_copy_group();
  if (kBug != kMissingWait) {
    wait_for_copy_groups<kBug == kWaitForTooFew ? 2 : 1>();
  }
  if (kBug == kWarpBarrierOnly) {
    __syncwarp();
  } else if (kBug != kMissingBarrier && (kBug != kDivergentBarrier || i != 5)) {
    __syncthreads();
  }
  float value[4] = {staged[last - i + (kBug == kSharedOverrun)]};
  if (kBug == kReadPastEnd) {
    value[0] = x[i + 1];
  }
  if (kBug == kMisalignedVector) {
    load_vectors(value, x + 1);
  }
  if (kBug == kPointsInMemory) {
    dft<2, false, false>(shared_memory<Complex<float>>(), 0, shared_memory<Complex<float>>());
  }
  if (kBug == kPowersInMemory) {
    Complex<float> points[2] = {};
    dft<2, false, true>(points, 0, shared_memory<Complex<float>>());
  }
  if (kBug == kWinnerTakesAll) {
    // Which thread gets a slot is free, but what the slots hold is not.
    atomicCAS(reinterpret_cast<int*>(y), -1, i);
    return;
  }
  if (kBug == kWaitForLaterBlock) {
    const unsigned finished = 0;
    wait_until_at_least(&finished, 1);
  }
  if (kBug != kUnwrittenOutput || i != 5) {
    y[i - (kBug == kWriteBeforeStart)] = value[0];
  }
}

}  // namespace cuconv
