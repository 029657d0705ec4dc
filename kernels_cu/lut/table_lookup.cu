// Partial sums of a layer whose products are entries of one plane of a table; see codes.cuh.
//
// Mapping  One block per tile of 8 columns and kThreads * kRowsEach rows, and per split of the
//          steps. While the block looks up one step in its table tile (table_tile.cuh), it builds
//          the next.
// Cost     Bound by shared memory: 2 bytes a lookup, and as much for a table tile as for 512 rows.
//          So the longer operand is the one to stream.
// Needs    A split has at most 2^15 products, so that its sums fit 32 bits. Shared memory for the
//          table tiles, then with kSigns for their factors, then with kResident for the plane.
#include "common/block_copy.cuh"
#include "lut/table_tile.cuh"

namespace cuconv {

template <int kRank>
struct Lookup {
  Sides<kRank> sides;
  unsigned steps;
  unsigned split_steps;
  Divisor splits;
};

template <typename Entry, bool kSigns, bool kResident, int kRank, int kThreads, int kRowsEach,
          int kMinBlocks>
__global__ __launch_bounds__(kThreads, kMinBlocks) void table_lookup(
    const CodeVector<kSigns>* __restrict__ streamed, const CodeVector<kSigns>* __restrict__ picking,
    const unsigned short* __restrict__ table, const Step* __restrict__ steps,
    int* __restrict__ partials, const unsigned first_tile,
    const __grid_constant__ Lookup<kRank> lookup) {
  static_assert(kThreads >= kTableTileBuilders, "a table tile is built in one turn");
  constexpr bool kSignedEntries = kSame<Entry, short>;
  constexpr int kRows = kThreads * kRowsEach;
  // The first column's sign times an entry's low half, and the second's times its high half.
  constexpr unsigned kPositiveFactors = 0x01000001;
  unsigned char* const table_tiles = shared_memory<unsigned char>();
  Entries* const factors = reinterpret_cast<Entries*>(table_tiles + kTableTilesBytes);
  if constexpr (kResident) {
    auto* const resident = reinterpret_cast<unsigned short*>(factors + 2 * kStepCodes * kSigns);
    copy_block_async<kThreads>(resident, table, kPlaneEntries * sizeof(short));
    table = resident;
  }

  unsigned tile = blockIdx.x;
  const unsigned first_step = lookup.splits.peel(tile) * lookup.split_steps;
  const unsigned last_step = lesser(first_step + lookup.split_steps, lookup.steps) - 1;
  const TilePlace place = lookup.sides.locate(first_tile + tile);
  // Rows and columns past the last repeat it.
  const auto find = [&](const Side<kRank>& side, unsigned index) -> unsigned {
    return place.group * side.group_stride + side.walk.offset(lesser(index, side.count - 1));
  };
  unsigned rows[kRowsEach];
  unsigned columns[kTileColumns];
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    rows[i] = find(lookup.sides.rows, place.row_tile * kRows + i * kThreads + threadIdx.x);
  }
#pragma unroll
  for (int column = 0; column < kTileColumns; ++column) {
    columns[column] = find(lookup.sides.columns, place.column_tile * kTileColumns + column);
  }

  // Codes are fetched a step before they are needed, and their offsets a step before that.
  const bool builds = kThreads == kTableTileBuilders || threadIdx.x < kTableTileBuilders;
  CodeVector<kSigns> vectors[kRowsEach];
  unsigned vectors_offset = steps[first_step].streamed;
  const auto fetch_vectors = [&](unsigned step) {
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) {
      vectors[i] = load_or_zero(streamed + (rows[i] + vectors_offset));
    }
    vectors_offset = steps[lesser(step + 1, last_step)].streamed;
  };
  const Code<kSigns>* const own_picks = opaque(picking->items + own_k());
  unsigned picks[kTileColumns];
  Step picks_step = steps[first_step];
  bool is_filler;
  const auto fetch_picks = [&](unsigned step) {
    is_filler = own_k() >= picks_step.channels;
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      const unsigned vector = columns[column] + picks_step.picking;
      picks[column] = load_or_zero(add_strides(own_picks, vector, unsigned{sizeof(*picking)}));
    }
    picks_step = steps[lesser(step + 1, last_step)];
  };
  const auto build = [&](unsigned step) {
    unsigned picked[kTileColumns];
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      picked[column] = is_filler ? kTableSide : picks[column] & 0xff;
    }
    if (kSigns && threadIdx.x < kStepCodes) {
#pragma unroll
      for (int pair = 0; pair < kTileColumns / 2; ++pair) {
        const unsigned negations = pick_bytes(picks[2 * pair], picks[2 * pair + 1], 0x5221);
        factors[step % 2 * kStepCodes + own_k()].items[pair] = kPositiveFactors ^ negations;
      }
    }
    build_table_tile(table_tiles + step % 2 * kTableTileLineBytes, table, picked);
    fetch_picks(step + 1);
  };

  fetch_vectors(first_step);
  fetch_picks(first_step);
  if constexpr (kResident) {
    wait_for_copies();
    __syncthreads();
  }
  if (builds) {
    build(first_step);
  }

  int sums[kRowsEach][kTileColumns] = {};
#pragma unroll 1
  for (unsigned step = first_step; step <= last_step; ++step) {
    // Past this barrier the step's table tile is whole, and the other one is free.
    __syncthreads();
    OrderedCodes<kSigns> codes[kRowsEach];
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) {
      codes[i].take(vectors[i]);
    }
    fetch_vectors(step + 1);
    if (builds && step < last_step) {
      build(step + 1);
    }

    const unsigned char* const table_tile = table_tiles + step % 2 * kTableTileLineBytes;
#pragma unroll
    for (int j = 0; j < kStepCodes; ++j) {
      const Entries signs = kSigns ? factors[step % 2 * kStepCodes + (j ^ own_k())] : Entries{};
#pragma unroll
      for (int i = 0; i < kRowsEach; ++i) {
        const Entries entries = *reinterpret_cast<const Entries*>(table_tile + codes[i].offset(j));
#pragma unroll
        for (int pair = 0; pair < kTileColumns / 2; ++pair) {
          const unsigned both = entries.items[pair];
          const unsigned by = kSigns ? signs.items[pair] ^ codes[i].negation(j) : kPositiveFactors;
          int& first = sums[i][2 * pair];
          int& second = sums[i][2 * pair + 1];
          first = add_halves<kSignedEntries, false>(both, by, first);
          // A shift and add runs on another pipe than dp2a does.
          second = kSigns           ? add_halves<kSignedEntries, true>(both, by, second)
                   : kSignedEntries ? second + (static_cast<int>(both) >> 16)
                                    : second + (both >> 16);
        }
      }
    }
  }

  partials += index_t{blockIdx.x} * (kTileColumns * kRows) + threadIdx.x;
#pragma unroll
  for (int column = 0; column < kTileColumns; ++column) {
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) {
      partials[column * kRows + i * kThreads] = sums[i][column];
    }
  }
}

}  // namespace cuconv
