// Hopper's tensor memory accelerator (TMA), and the barriers that it reports to.
// Barriers and targets are given by their addresses in shared memory.
//
// The emulator replaces this header with tests/emulator/include/common/tma.cuh.
#pragma once

namespace cuconv {

constexpr int kMapRank = 5;
constexpr int kBarrierBytes = 8;

// An array and the shape of a box of it; see cuconv/_runtime/tensor_map.py.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

struct Corner {
  int at[kMapRank];  // Outermost axis first.
};

// Where a box of an im2col map begins: the window of one output, and one tap of that window.
template <int kRank>
struct Pixel {
  int channel;
  int image;
  int at[kRank];  // Outermost axis first.
  unsigned short tap[kRank];
};

// A barrier ends a round when it has had so many arrivals, and all the bytes announced to it.
__device__ inline void init_barrier(unsigned barrier, unsigned arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ inline void arrive_announcing(unsigned barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Waits until the current round no longer has this parity. The first round is even.
__device__ inline void wait_for_round(unsigned barrier, unsigned parity) {
  asm volatile(
      "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; "
      "@!ended bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

__device__ inline void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// Starts to copy the box with this corner. What lies outside the array is zero.
__device__ inline void load_box(unsigned target, const TensorMap& map, Corner corner,
                                unsigned barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%7, %6, %5, %4, %3}], [%2];" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(corner.at[0]), "r"(corner.at[1]), "r"(corner.at[2]),
      "r"(corner.at[3]), "r"(corner.at[4])
      : "memory");
}

// Starts to copy that tap's sample for a run of outputs, which goes on from line to line and from
// image to image.
template <int kRank>
__device__ inline void load_box(unsigned target, const TensorMap& map, const Pixel<kRank>& first,
                                unsigned barrier) {
  const auto at = [&](int inner) { return first.at[inner < kRank ? kRank - 1 - inner : 0]; };
  const auto tap = [&](int inner) { return first.tap[inner < kRank ? kRank - 1 - inner : 0]; };
#define CUCONV_IM2COL(rank, coordinates, offsets)                                           \
  asm volatile("cp.async.bulk.tensor." rank                                                 \
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes "               \
               "[%0], [%1, {%3, " coordinates ", %4}], [%2], {" offsets "};" ::"r"(target), \
               "l"(&map), "r"(barrier), "r"(first.channel), "r"(first.image), "r"(at(0)),   \
               "r"(at(1)), "r"(at(2)), "h"(tap(0)), "h"(tap(1)), "h"(tap(2))                \
               : "memory")
  if constexpr (kRank == 1) {
    CUCONV_IM2COL("3d", "%5", "%8");
  } else if constexpr (kRank == 2) {
    CUCONV_IM2COL("4d", "%5, %6", "%8, %9");
  } else {
    static_assert(kRank == 3, "an im2col map has up to three spatial axes");
    CUCONV_IM2COL("5d", "%5, %6, %7", "%8, %9, %10");
  }
#undef CUCONV_IM2COL
}

}  // namespace cuconv
