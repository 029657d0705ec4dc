// Joins the states of consecutive stretches of a row: within a warp, and between warps.
//
// A stretch of 2^k samples takes a filter's state z to P[k] z + e. Here P[k] is a power of the
// transition matrix, and e is the state that the stretch would leave from rest.
//
// The warps' tiles are the leaves of a tree of radix 32, and each node holds the e of its samples.
// A node is published by the warp of its last tile. That warp needs only the node's own children,
// so no chain of waits is longer than the tree is deep. The order of the sums is the tree's and not
// that of arrival, which makes every run give the same bits.
#pragma once

#include "common/warp.cuh"
#include "iir/cascade.cuh"

namespace cuconv {

constexpr int kWarpBits = floor_log2(kWarp);

template <typename T, int kSections, int kOrder>
__device__ inline State<T, kSections, kOrder> shuffle(State<T, kSections, kOrder> state,
                                                      int source) {
#pragma unroll
  for (T& value : state.values) {
    value = shuffle(value, source);
  }
  return state;
}

// An inclusive scan over runs of 2^steps lanes. `powers` begins at the P of one lane's stretch.
template <typename S, typename Matrix>
__device__ __forceinline__ S scan_lanes(S state, const Matrix* __restrict__ powers, int steps) {
  const unsigned position = lane() % (1u << steps);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const S earlier = shuffle(state, (lane() - (1u << step)) % kWarp);
    if (position >> step) {
      powers[step].add_product(state, earlier);
    }
  }
  return state;
}

// A published state. Nodes begin with every bit set, and a reader waits until no word is like that,
// so a node needs neither a flag nor a fence.
template <typename S, typename Word>
struct Node {
  static constexpr int kWords = sizeof(S) / sizeof(Word);
  static constexpr Word kUnwritten = ~Word{};
  volatile Word words[kWords];

  __device__ void publish(const S& state) {
    Word bits[kWords];
    memcpy(bits, &state, sizeof(S));
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] = bits[i] - (bits[i] == kUnwritten);  // That NaN becomes another.
    }
  }

  __device__ S await() const {
    Word bits[kWords];
    for (;; back_off()) {
      bool is_whole = true;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        bits[i] = words[i];
        is_whole &= bits[i] != kUnwritten;
      }
      if (is_whole) {
        break;
      }
    }
    S state;
    memcpy(&state, bits, sizeof(S));
    return state;
  }
};

// One row's nodes, level by level from the leaves.
template <typename N>
struct Tree {
  N* nodes;
  unsigned tiles;
  int levels;

  __device__ N* level(int height) const {
    N* first = nodes;
    for (int below = 0; below < height; ++below) {
      first += ((tiles - 1) >> kWarpBits * below) + 1;
    }
    return first;
  }
};

// Publishes a warp's tile, given each lane's e, and returns the state with which the tile begins.
// `powers` begins at the P of one lane's chunk. The warps of earlier tiles must have started.
template <typename S, typename N, typename Matrix>
__device__ __forceinline__ S look_back(S own, const Tree<N>& tree, unsigned tile,
                                       const Matrix* __restrict__ powers) {
  for (int height = 0;; ++height) {
    const unsigned index = tile >> kWarpBits * height;
    N* const node = tree.level(height) + index;
    own = scan_lanes(own, powers + kWarpBits * height, kWarpBits);
    if (lane() == kWarp - 1) {
      node->publish(own);
    }
    if (index % kWarp != kWarp - 1 || height + 1 == tree.levels) {
      break;
    }
    if (lane() != kWarp - 1) {
      own = (node - (kWarp - 1 - lane()))->await();
    }
  }

  // Lane 0 has the state with which the parent begins, and the next lanes the earlier siblings.
  S entry = {};
  for (int height = tree.levels - 1; height >= 0; --height) {
    const unsigned index = tile >> kWarpBits * height;
    const unsigned siblings = index % kWarp;
    if (lane() > 0 && lane() <= siblings) {
      entry = tree.level(height)[index - siblings + lane() - 1].await();
    }
    entry = scan_lanes(entry, powers + kWarpBits * (height + 1), 32 - __clz(siblings));
    entry = shuffle(entry, siblings);
  }
  return entry;
}

}  // namespace cuconv
