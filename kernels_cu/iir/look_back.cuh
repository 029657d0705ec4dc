// Passes a row's state from block to block, with the notation of lane_scan.cuh.
//
// The blocks' tiles of a row are the leaves of a tree, and each node holds the e of its samples. A
// node is published by the block of its last tile. That block needs only the node's own children,
// so no chain of waits is longer than the tree is deep. The order of the sums is the tree's and not
// that of arrival, which makes every run give the same bits.
#pragma once

#include "common/vector.cuh"
#include "iir/lane_scan.cuh"

namespace cuconv {

// A published state. Nodes begin with every bit set, and a reader waits until no word is like that,
// so a node needs neither a flag nor a fence.
template <typename S>
struct Node {
  using Word = Select<sizeof(Real<typename S::Value>) == 4, unsigned, unsigned long long>;
  using Packet = Vector<Word, kVectorLength<Word>>;
  static constexpr int kPackets = round_up(sizeof(S), sizeof(Packet)) / sizeof(Packet);
  static constexpr Word kUnwritten = ~Word{};
  Packet packets[kPackets];

  __device__ void publish(const S& state) {
    Packet own[kPackets] = {};
    memcpy(own, &state, sizeof(S));
#pragma unroll
    for (int i = 0; i < kPackets; ++i) {
#pragma unroll
      for (Word& word : own[i].items) {
        word -= word == kUnwritten;  // That NaN becomes another.
      }
      store_volatile(packets + i, own[i]);
    }
  }

  __device__ S await() const {
    Packet seen[kPackets];
    for (;; back_off()) {
      bool is_whole = true;
#pragma unroll
      for (int i = 0; i < kPackets; ++i) {
        seen[i] = load_volatile(packets + i);
#pragma unroll
        for (const Word word : seen[i].items) {
          is_whole &= word != kUnwritten;
        }
      }
      if (is_whole) {
        break;
      }
    }
    S state;
    memcpy(&state, seen, sizeof(S));
    return state;
  }
};

// One row's nodes, level by level from the leaves. A node has 2^bits children, and so many lanes
// work on the row.
template <typename S>
struct Tree {
  Node<S>* nodes;
  unsigned tiles;
  int levels;
  int bits;

  // Publishes the e of a tile, and of each node that the tile completes. `powers` are for tiles.
  template <typename Matrix>
  __device__ __forceinline__ void publish(unsigned tile, S own, Powers<Matrix> powers) const {
    const unsigned last = low_bits(bits);
    for (int height = 0;; ++height, tile >>= bits) {
      Node<S>* const node = level(height) + tile;
      const unsigned behind = last - place_in_run(bits);
      if (behind == 0) {
        node->publish(own);
      }
      if ((tile & last) != last || height + 1 == levels) {
        break;
      }
      own = behind ? (node - behind)->await() : own;
      own = inclusive_scan(own, powers << (bits * height), bits);
    }
  }

  // The state with which a tile begins. The blocks of all earlier tiles must have started.
  template <typename Matrix>
  __device__ __forceinline__ S look_back(unsigned tile, Powers<Matrix> powers) const {
    const unsigned place = place_in_run(bits);
    S entry = {};
    // The first lane has the state with which the parent begins, and the next ones its children.
    for (int height = levels - 1; height >= 0; --height) {
      const unsigned index = tile >> (bits * height);
      const unsigned earlier = index & low_bits(bits);
      if (place > 0 && place <= earlier) {
        entry = level(height)[index - earlier + place - 1].await();
      }
      entry = inclusive_scan(entry, powers << (bits * height), 32 - __clz(earlier));
      entry = shuffle(entry, lane() - place + earlier);
    }
    return entry;
  }

 private:
  __device__ Node<S>* level(int height) const {
    Node<S>* first = nodes;
#pragma unroll 1
    for (int below = 0; below < height; ++below) {
      first += ((tiles - 1) >> (bits * below)) + 1;
    }
    return first;
  }
};

}  // namespace cuconv
