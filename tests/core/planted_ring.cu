// Passes rows from the TMA through a ring of one slot, with a planted bug for each kind of
// fault that the emulator must catch there.
#include "common/ring.cuh"
#include "common/types.cuh"

namespace cuconv {

enum RingBug { kNoRingBug, kReadBeforeFull, kReleaseBeforeRead, kNeverReleased, kLeftInFlight };

template <RingBug kBug>
__global__ void planted_ring(const TensorMap x, float* y) {
  constexpr RingLayout kLayout = {0, 128, 1, 128, 128};
  Ring<1> ring(kLayout, 0);
  ring.init(1, 1);
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int row = 0; row < 2 + (kBug == kLeftInFlight); ++row) {
      ring.push(x, [&](int) { return Corner{{0, 0, 0, row, 0}}; });
    }
  } else if (warp() == 1) {
    for (int row = 0; row < 2; ++row) {
      const float* const slot = shared_at<float>(0);
      const float early = slot[lane()];
      __syncwarp();
      ring.front();
      const unsigned ticket = ring.pop();
      __syncwarp();
      if (kBug == kReleaseBeforeRead && row == 0) {
        release(ticket);
        Ring<1>(ring).front();
      }
      y[row * kWarp + lane()] = kBug == kReadBeforeFull ? early : slot[lane()];
      __syncwarp();
      release(kBug == kNeverReleased || (kBug == kReleaseBeforeRead && row == 0) ? 0 : ticket);
    }
  }
}

}  // namespace cuconv
