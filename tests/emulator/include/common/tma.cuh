// Host twins of the wrappers in kernels_cu/common/tma.cuh.
#pragma once

#include "common/ptx.cuh"

namespace cuconv {

constexpr int kMapRank = 5;
constexpr int kBarrierBytes = sizeof(emulator::Barrier);

using emulator::TensorMap;

struct Corner {
  int at[kMapRank];
};

template <int kRank>
struct Pixel {
  int channel;
  int image;
  int at[kRank];
  unsigned short tap[kRank];
};

inline void init_barrier(unsigned barrier, unsigned arrivals) {
  *shared_at<emulator::Barrier>(barrier) = {0, arrivals, arrivals, 0};
}

inline void arrive_announcing(unsigned barrier, unsigned bytes) {
  emulator::arrive(*shared_at<emulator::Barrier>(barrier), bytes);
}

inline void arrive(unsigned barrier) {
  arrive_announcing(barrier, 0);
}

inline void wait_for_round(unsigned barrier, unsigned parity) {
  emulator::wait_for_round(*shared_at<emulator::Barrier>(barrier), parity);
}

inline void prefetch_map(const TensorMap&) {}

// The box arrives when somebody waits for it, and until then its place is poison.
inline void load_box(unsigned target, const TensorMap& map, Corner corner, unsigned barrier) {
  emulator::queue_box(target, map, corner.at, nullptr, *shared_at<emulator::Barrier>(barrier));
}

template <int kRank>
void load_box(unsigned target, const TensorMap& map, const Pixel<kRank>& first, unsigned barrier) {
  int corner[kMapRank] = {first.image, 0, 0, 0, first.channel}, tap[kMapRank] = {};
  for (int a = 0; a < kRank; ++a) {
    corner[4 - kRank + a] = first.at[a];
    tap[4 - kRank + a] = first.tap[a];
  }
  emulator::queue_box(target, map, corner, tap, *shared_at<emulator::Barrier>(barrier));
}

}  // namespace cuconv
