// A recursive filter along rows, in one pass over memory.
//
// Mapping  A block stages a tile of one or more rows in shared memory. Each thread runs the
//          recursion over its chunk from a guess at its state. A scan over lanes, warps and blocks
//          turns the states that this leaves into the true initial ones, and the chunks run again.
// Cost     One read and one write, and twice the recursion's multiply-adds.
// Needs    y is x itself or does not overlap it. With a tree, every bit of `progress` is set.
#include "iir/look_back.cuh"
#include "iir/staging.cuh"

namespace cuconv {

enum class Start : int { kAtRest, kGiven, kSteady };

// cuconv/_iir/algorithms/scan.py fills this struct.
struct ScanJob {
  Staging staging;
  index_t nodes;  // Each row's tree has so many.
  unsigned tiles;
  int levels;  // A row of one tile has no tree.
  int powers;  // This counts those from a chunk's on that are needed and are not zero.
  Start start;
  bool keeps_state;
  bool stages_matrices;
};

// This begins `progress`, where the trees' nodes follow it.
struct alignas(16) Tickets {
  unsigned drawn;
};

// This begins shared memory, where any matrices and then the samples follow it.
template <typename S>
struct alignas(16) Header {
  Tickets ticket;
  S of_warps[kScanThreads / kWarp];
};

// Blocks begin in no promised order. With tickets, the tiles that one waits for have all started.
__device__ inline unsigned draw_ticket(Tickets& counter, Tickets& shared) {
  if (threadIdx.x == 0) {
    shared.drawn = atomicAdd(&counter.drawn, 1u) + 1;
  }
  __syncthreads();
  return shared.drawn;
}

// Samples stream through the L1 cache, so each step of a scan would miss its matrix there.
template <typename Matrix>
__device__ inline const Matrix* stage_matrices(Matrix* shared, const Matrix* global, int count) {
  using Packet = Vector<unsigned, 4>;
#pragma unroll 1
  for (int i = threadIdx.x; i < count * int{sizeof(Matrix) / sizeof(Packet)}; i += kScanThreads) {
    copy_async(reinterpret_cast<Packet*>(shared) + i, reinterpret_cast<const Packet*>(global) + i);
  }
  return shared;
}

// From the e of each thread's chunk to the state with which it begins. All threads call this.
template <typename S, typename Matrix>
__device__ __forceinline__ S scan_row(const S& state, Powers<Matrix> powers, const Tree<S>& tree,
                                      unsigned tile, int member_bits, S* of_warps) {
  // If a row has several warps, the first scans their totals in the place of its own chunks.
  const int warp_bits = greater(member_bits - kWarpBits, 0);
  S* const total = of_warps + warp() + place_in_run(warp_bits);
  const bool leads = warp() % (1 << warp_bits) == 0;
  S own = state;
  if (warp_bits) {
    own = inclusive_scan(state, powers, kWarpBits);
    if (lane() == kWarp - 1) {
      of_warps[warp()] = own;
    }
    __syncthreads();
    own = leads ? *total : own;
  }
  if (leads) {
    const int bits = warp_bits ? warp_bits : member_bits;
    const auto own_powers = powers << (member_bits - bits);
    S entry = {};
    if (tree.levels) {
      tree.publish(tile, total_of_run(own, own_powers, bits), powers << member_bits);
      entry = tree.look_back(tile, powers << member_bits);
    }
    own = exclusive_scan(own, entry, own_powers, bits);
  }
  if (warp_bits) {
    __syncwarp();
    if (leads && (lane() >> warp_bits) == 0) {
      *total = own;
    }
    __syncthreads();
    own = exclusive_scan(state, of_warps[warp()], powers, kWarpBits);
  }
  return own;
}

// The states are dense, as [section][outer][kOrder][inner].
template <int kOrder>
__device__ inline index_t state_offset(const Rows& rows, index_t row, int i) {
  const index_t line = (i / kOrder * rows.count + row - row % rows.inner) * kOrder;
  return line + i % kOrder * rows.inner + row % rows.inner;
}

// `matrices` has the basis of the scan, and then in that basis the powers from a chunk's on.
template <typename X, typename T, typename C, int kSections, int kOrder, int kMinBlocks>
__global__ __launch_bounds__(kScanThreads, kMinBlocks) void scan_filter(
    const X* x, T* y, const T* zi, T* zf, Tickets* progress,
    const StateMatrix<C, kSections, kOrder>* matrices,
    const __grid_constant__ Cascade<C, kSections, kOrder> cascade,
    const __grid_constant__ ScanJob job) {
  using S = State<T, kSections, kOrder>;
  using Matrix = StateMatrix<C, kSections, kOrder>;
  const Staging& staging = job.staging;
  const Tiling& tiling = staging.tiling;
  Header<S>* const header = shared_memory<Header<S>>();
  if (job.stages_matrices) {
    matrices = stage_matrices(reinterpret_cast<Matrix*>(header + 1), matrices, 1 + job.powers);
  }
  const unsigned block = job.levels ? draw_ticket(*progress, header->ticket) : blockIdx.x;
  load_block<T>(x, staging, block);
  __syncthreads();

  const StagedRow<T> staged(staging, block, false);
  const int first = staged.member << tiling.chunk_bits;
  const int count = clamp_to(staged.length - first, 1 << tiling.chunk_bits);
  T* const chunk = staged.at(first);
  const bool begins_row = count > 0 && staged.start + first == 0;
  const auto level_at = [&](int index) {
    const T sample = index < staged.loaded ? *staged.at(index) : T{};
    return is_finite(sample) ? sample : T{};
  };
  const T level = level_at(first);
  const T next_level = level_at(first + (1 << tiling.chunk_bits));
  __syncthreads();

  const auto add_initial_state = [&](S& state) {
    if (!begins_row) {
      add_multiple(state, cascade.guess, level);
    } else if (job.start == Start::kSteady) {
      add_multiple(state, cascade.steady, chunk[0]);
    } else if (job.start == Start::kGiven) {
#pragma unroll
      for (int i = 0; i < S::kSize; ++i) {
        state.values[i] = zi[state_offset<kOrder>(staging.target, staged.row, i)];
      }
    }
  };

  // The scan joins the errors of the guesses, which follow the same recurrence as the states.
  S state = {};
  add_initial_state(state);
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    cascade.step(state, chunk[i]);
  }
  add_multiple(state, cascade.guess, T{} - next_level);

  matrices[0].to_coordinates(state);
  Node<S>* const nodes = reinterpret_cast<Node<S>*>(progress + 1) + staged.row * job.nodes;
  const Tree<S> tree = {nodes, job.tiles, job.levels, lesser(tiling.member_bits, kWarpBits)};
  state = scan_row(state, Powers<Matrix>{matrices + 1, job.powers}, tree,
                   block / staging.row_groups, tiling.member_bits, header->of_warps);
  matrices[0].from_coordinates(state);

  state = begins_row ? S{} : state;  // The basis of a filter with a NaN coefficient is NaN too.
  add_initial_state(state);
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    chunk[i] = cascade.step(state, chunk[i]);
  }
  if (job.keeps_state && count > 0 && staged.start + first + count == staging.source.rows.n) {
#pragma unroll
    for (int i = 0; i < S::kSize; ++i) {
      zf[state_offset<kOrder>(staging.target, staged.row, i)] = state.values[i];
    }
  }
  __syncthreads();
  store_block(y, staging, block);
}

}  // namespace cuconv
