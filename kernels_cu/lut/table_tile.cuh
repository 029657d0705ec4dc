// The entries that one step of a tile can need, laid out so that lookups have no bank conflicts.
//
//   table_tile[streamed code][k][column] = table[picking[column][k]][streamed code]
//
// One 16-byte load gives a row's products with all eight columns. Its banks depend on k alone, so
// the eight lanes that load together take the step's k in eight different orders: lane l's j-th is
// j ^ l. Two table tiles are interleaved, which makes a code the second byte of its offset.
#pragma once

#include "lut/codes.cuh"

namespace cuconv {

using Entries = Vector<unsigned, kTileColumns / 2>;

constexpr int kTableTileLineBytes = kStepCodes * sizeof(Entries);
constexpr int kTableTilesBytes = kTableSide * 2 * kTableTileLineBytes;
constexpr int kTableTileBuilders = kTableSide;

__device__ inline unsigned own_k() {
  return threadIdx.x % kStepCodes;
}

// This thread's part of a table tile: eight codes of the eight table rows that own_k() picks,
// transposed.
__device__ inline void build_table_tile(unsigned char* table_tile, const unsigned short* table,
                                        const unsigned (&picked)[kTileColumns]) {
  // Neighbouring lanes read different rows, so they must read different banks of them.
  const unsigned first_code = ((threadIdx.x / kStepCodes) ^ own_k()) * kTileColumns;
  Entries rows[kTileColumns];
#pragma unroll
  for (int column = 0; column < kTileColumns; ++column) {
    rows[column] =
        *reinterpret_cast<const Entries*>(table + (picked[column] * kTableSide + first_code));
  }
  table_tile += first_code * 2 * kTableTileLineBytes + own_k() * sizeof(Entries);
#pragma unroll
  for (int code = 0; code < kTileColumns; ++code) {
    Entries entries;
#pragma unroll
    for (int pair = 0; pair < kTileColumns / 2; ++pair) {
      entries.items[pair] =
          pick_bytes(rows[2 * pair].items[code / 2], rows[2 * pair + 1].items[code / 2],
                     code % 2 ? 0x7632 : 0x5410);
    }
    *reinterpret_cast<Entries*>(table_tile + code * 2 * kTableTileLineBytes) = entries;
  }
}

// A row's vector of codes, in this lane's order.
template <bool kSigns>
class OrderedCodes {
 public:
  __device__ void take(const CodeVector<kSigns>& vector) {
    const unsigned* const words = reinterpret_cast<const unsigned*>(&vector);
    if constexpr (kSigns) {
      order(codes_, pick_bytes(words[0], words[1], 0x6420), pick_bytes(words[2], words[3], 0x6420));
      order(signs_, pick_bytes(words[0], words[1], 0x7531), pick_bytes(words[2], words[3], 0x7531));
    } else {
      order(codes_, words[0], words[1]);
    }
  }

  // Where the j-th entries lie in a table tile.
  __device__ unsigned offset(int j) const {
    const unsigned k_offsets = (j < 4 ? 0x30201000 : 0x70605040) ^ own_k() * 0x10101010;
    return pick_bytes(codes_[j / 4], k_offsets, 0xcc04 + 0x11 * (j % 4));
  }

  // The j-th sign, in the first and the last byte.
  __device__ unsigned negation(int j) const {
    return pick_bytes(signs_[j / 4], 0, 0x0440 + 0x1001 * (j % 4));
  }

 private:
  __device__ static void order(unsigned (&ordered)[2], unsigned low, unsigned high) {
    ordered[0] = pick_bytes(low, high, 0x3210 ^ own_k() * 0x1111);
    ordered[1] = pick_bytes(low, high, 0x7654 ^ own_k() * 0x1111);
  }

  unsigned codes_[2];
  unsigned signs_[2];
};

}  // namespace cuconv
