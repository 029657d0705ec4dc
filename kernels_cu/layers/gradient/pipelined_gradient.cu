// The sum of weight_gradient.cu for float32 on Hopper, as 3xTF32.
//
// Mapping  One block per tile and split, with a ring of steps in shared memory. One warpgroup
//          copies x, and one splits g into its high and low parts. Two more take 64 rows each,
//          split those in registers, and multiply. One adds up its step while the other multiplies.
//          With kSumsColumns, g's own sums come out too: they are the gradient of the bias.
// Cost     Shared memory is nearly as busy as the tensor cores, which is why x is staged whole.
// Needs    sm_90a; operands staged by rows; shared memory for the ring and the tables.
#include "common/ring.cuh"
#include "layers/gradient/windows.cuh"

namespace cuconv {

constexpr int kCopyingRegisters = 40;
constexpr int kSplittingRegisters = 104;
constexpr int kMultiplyingRegisters = 184;

// A step is handed over once the next is on its way.
template <typename Source>
__device__ __forceinline__ void copy_steps(Ring<1> ring, const Source& source, unsigned first,
                                           unsigned end) {
  using Panel = typename Source::Panel;
  Ring<1> filled = ring;
#pragma unroll 1
  for (unsigned step = first; step < end; ++step) {
    Stager<Panel, kWarpgroupThreads>::fetch(ring.back(), source, step * Panel::kDepth);
    ring.advance();
    close_copy_group();
    if (step > first) {
      wait_for_copy_groups<1>();
      filled.push_own();
    }
  }
  wait_for_copy_groups<0>();
  filled.push_own();
}

// Fills the panel at `offset` in each slot, and the next with the low parts. Two steps' loads are
// in flight, or their latency would set the pace. `totals` gets the sum of each of this thread's
// rows.
template <typename Source, int kRows>
__device__ __forceinline__ void split_steps(Ring<1> ring, unsigned offset, const Source& source,
                                            unsigned first, unsigned end, float (&totals)[kRows]) {
  using Panel = typename Source::Panel;
  using Group = Stager<Panel, kWarpgroupThreads>;
  const auto hand_over = [&](const typename Group::Pieces& pieces) {
    const unsigned origin = ring.back() + offset;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      typename Group::Piece high, low;
#pragma unroll
      for (int i = 0; i < Panel::kPieceTerms; ++i) {
        totals[row] += pieces[0][row].items[i];
        split_float(pieces[0][row].items[i], high.items[i], low.items[i]);
      }
      Group::store(origin, 0, row, high);
      Group::store(origin + Panel::kBytes, 0, row, low);
    }
    publish_to_warpgroups();
    ring.push();
  };
  typename Group::Pieces even, odd;
  Group::load(even, source, first * Panel::kDepth);
#pragma unroll 1
  for (unsigned step = first; step < end; step += 2) {
    Group::load(odd, source, (step + 1) * Panel::kDepth);
    hand_over(even);
    if (step + 1 == end) {
      break;
    }
    Group::load(even, source, (step + 2) * Panel::kDepth);
    hand_over(odd);
  }
}

template <typename Rows, typename Columns, typename Tile>
__device__ __forceinline__ void multiply_steps(Accumulators<float, Tile>& accumulators,
                                               Ring<1> ring, unsigned steps) {
  constexpr int kMmaSteps = Rows::kDepth / kMmaStepWords;
  float products[Tile::kAcross][4] = {};
  CrossProducts<Tile::kAcross, false> cross;
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step) {
    const unsigned origin = ring.front();
    Tf32Parts<4> left[kMmaSteps];
#pragma unroll
    for (int mma_step = 0; mma_step < kMmaSteps; ++mma_step) {
      unsigned words[4];
      PanelRows<Rows, Tile>(origin).load_fragment(words, mma_step, 0);
      left[mma_step].template split<true>(words);
    }
    const MatrixDescriptor high = describe_rows<Columns::kRowBytes>(origin + Rows::kBytes);
    const auto right = [&](int mma_step, bool is_low) {
      return advanced(high, is_low * Columns::kBytes + mma_step * kMmaStepWords * sizeof(float));
    };
    add_split_products(cross, accumulators.fragments[0], products, left, right,
                       [&] { arrive(ring.pop()); });
  }
}

// `column_partials` is [split][item][column], in whole tiles.
template <typename Left, typename Right, int kSlots, bool kSumsColumns>
__global__ __launch_bounds__(4 * kWarpgroupThreads, 1) void pipelined_gradient(
    const float* __restrict__ x, const float* __restrict__ g, float* __restrict__ column_partials,
    float* __restrict__ partials, const bool* skip, const __grid_constant__ WgradGemm sum,
    const __grid_constant__ typename Left::Layout x_layout,
    const __grid_constant__ typename Right::Layout g_layout) {
  using Rows = typename Left::Panel;
  using Columns = typename Right::Panel;
  using Tile = GemmTile<8, 1, 1, Columns::kRows / 8>;
  static_assert(Rows::kRows == Tile::kRows && !Rows::kTransposed && !Columns::kTransposed,
                "two warpgroups read 128 rows, whose terms lie together");
  constexpr unsigned kSlotBytes = Rows::kBytes + 2 * Columns::kBytes;
  constexpr unsigned kTables = kSlots * kSlotBytes;
  const RingLayout slots{0, kTables + Left::kTableBytes + Right::kTableBytes, kSlots, 0,
                         kSlotBytes};
  const Ring<1> ring(slots, shared_address(shared_memory<char>()));

  if (skip && *skip) {
    return;
  }
  const SplitKBlock<Tile> block(sum);
  unsigned char* const tables = shared_memory<unsigned char>() + kTables;
  const Left left(x, x_layout, block.item, block.first_row, tables);
  const Right right(g, g_layout, block.item, block.first_column, tables + Left::kTableBytes);
  left.template fill_table<4 * kWarpgroupThreads>();
  right.template fill_table<4 * kWarpgroupThreads>();
  // Threads that copy or read x arrive one by one, which is the form that racecheck can follow.
  ring.init(kWarpgroupThreads + kWarpgroupThreads / kWarp, 2 * kWarpgroupThreads);
  __syncthreads();

  // After a shuffle the compiler knows that a warp agrees, and can use its uniform registers.
  const unsigned role = shuffle(threadIdx.x / kWarpgroupThreads, 0);
  if (role < 2) {
    take_registers<kMultiplyingRegisters>();
    Accumulators<float, Tile> accumulators;
    multiply_steps<Rows, Columns>(accumulators, ring, block.steps);
    block.store_transposed(partials, accumulators, sum);
  } else if (role == 2) {
    give_up_registers<kCopyingRegisters>();
    copy_steps(ring, left, block.first_step, block.first_step + block.steps);
  } else {
    give_up_registers<kSplittingRegisters>();
    using Own = Portion<Columns, kWarpgroupThreads>;
    float totals[Own::kRowCount] = {};
    split_steps(ring, Rows::kBytes, right, block.first_step, block.first_step + block.steps,
                totals);
    if (kSumsColumns && block.first_row == 0) {
      const index_t matrix = index_t{block.index} * sum.items.value + block.item;
      column_partials += matrix * sum.column_tiles.value * Tile::kColumns + block.first_column;
#pragma unroll
      for (int row = 0; row < Own::kRowCount; ++row) {
        const float total = sum_of_warp<1, Own::kLanes>(totals[row]);
        store_whole(column_partials + Own::first_row() + row, total, Own::first_term() == 0);
      }
    }
  }
}

}  // namespace cuconv
