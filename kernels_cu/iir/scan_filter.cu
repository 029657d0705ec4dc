// A recursive filter along rows, in one pass over memory.
//
// Mapping  A block stages a tile of one or more rows in shared memory. Each thread takes a weighted
//          sum of its chunk, which is the state that the chunk would leave from rest. A scan over
//          lanes, warps and blocks turns those into the chunks' initial states, from which the
//          threads run the recursion.
// Cost     One read and one write, the recursion, and a multiply-add a sample for each state value.
// Needs    y is x itself or does not overlap it. With a tree, every bit of `progress` is set.
#include "common/tasks.cuh"
#include "iir/look_back.cuh"
#include "iir/staging.cuh"

namespace cuconv {

enum class Start : int { kAtRest, kGiven, kSteady };

constexpr float kSettledFraction = 0x1p-10f;

// cuconv/_iir/algorithms/scan.py fills this struct.
struct ScanJob {
  Staging staging;
  index_t nodes;  // Each row's tree has so many.
  unsigned tiles;
  int levels;        // A row of one tile has no tree.
  int powers;        // This counts those from a chunk's on that are needed and are not zero.
  int matrices_at;   // So many bytes of the table lie before its matrices.
  int staged_bytes;  // This much of the table is copied to shared memory: all, or just the weights.
  Start start;
  bool keeps_state;
};

// This begins `progress`, where the trees' nodes follow it.
struct alignas(16) Tickets {
  unsigned drawn;
};

// This begins shared memory, where the table and then the samples follow it.
template <typename S>
struct alignas(16) Header {
  Tickets ticket;
  S of_warps[kMostThreads / kWarp];
};

// Samples stream through the L1 cache, so each step of a scan would miss its matrix there.
__device__ inline void stage_table(void* shared, const void* global, int bytes, int threads) {
  using Packet = Vector<unsigned, 4>;
#pragma unroll 1
  for (int i = threadIdx.x; i < bytes / int{sizeof(Packet)}; i += threads) {
    copy_async(static_cast<Packet*>(shared) + i, static_cast<const Packet*>(global) + i);
  }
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

template <typename T>
__device__ inline void add_to_samples(T* chunk, int count, T level) {
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    chunk[i] = chunk[i] + level;
  }
}

// `table` has the weights of a chunk's samples, the basis of the scan, and the powers from a
// chunk's on. The weights and the powers are in that basis.
template <typename X, typename T, typename C, int kSections, int kOrder, int kMinBlocks>
__global__ __launch_bounds__(kMostThreads, kMinBlocks) void scan_filter(
    const X* x, T* y, const T* zi, T* zf, Tickets* progress, const unsigned char* table,
    const __grid_constant__ Cascade<C, kSections, kOrder> cascade,
    const __grid_constant__ ScanJob job) {
  using S = State<T, kSections, kOrder>;
  using Matrix = StateMatrix<C, kSections, kOrder>;
  const Staging& staging = job.staging;
  const Tiling& tiling = staging.tiling;
  Header<S>* const header = shared_memory<Header<S>>();
  stage_table(header + 1, table, job.staged_bytes, 1 << (tiling.row_bits + tiling.member_bits));
  // Blocks begin in no promised order. With tickets, the tiles that one waits for have all started.
  const unsigned block =
      job.levels ? draw_ticket(progress->drawn, header->ticket.drawn) + 1 : blockIdx.x;
  load_block<T>(x, staging, block);
  __syncthreads();

  const StagedRow<T> staged(staging, block, false);
  const int first = staged.member << tiling.chunk_bits;
  const int count = clamp_to(staged.length - first, 1 << tiling.chunk_bits);
  T* const chunk = staged.at(first);
  const bool begins_row = count > 0 && staged.start + first == 0;
  const auto* const weights = reinterpret_cast<const C(*)[S::kSize]>(header + 1);
  if (job.staged_bytes > job.matrices_at) {
    table = reinterpret_cast<const unsigned char*>(weights);
  }
  const Matrix* const basis = reinterpret_cast<const Matrix*>(table + job.matrices_at);
  const Powers<Matrix> powers = {basis + 1, job.powers};

  const auto given_state = [&] {
    S given;
#pragma unroll
    for (int i = 0; i < S::kSize; ++i) {
      given.values[i] = zi[state_offset<kOrder>(staging.target, staged.row, i)];
    }
    return given;
  };
  const auto initial_coordinates = [&] {
    S initial = {};
    if (job.start == Start::kSteady) {
      add_multiple(initial, cascade.steady_coordinates, chunk[0]);
    } else if (job.start == Start::kGiven) {
      initial = given_state();
      basis->to_coordinates(initial);
    }
    return initial;
  };

  // The recursion would give this state too, but its rounding errors would be those of a transient
  // from rest, which can be far above the filter's true state.
  S state = {};
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    add_multiple(state, weights[i], chunk[i]);
  }
  if (begins_row && job.start != Start::kAtRest) {
    const S initial = initial_coordinates();
    if (powers.count > 0) {
      powers.matrices->add_product(state, initial);
    } else if (!initial.is_finite()) {
      state.spoil();
    }
  }

  Node<S>* const nodes = reinterpret_cast<Node<S>*>(progress + 1) + staged.row * job.nodes;
  const Tree<S> tree = {nodes, job.tiles, job.levels, lesser(tiling.member_bits, kWarpBits)};
  state = scan_row(state, powers, tree, block / staging.row_groups, tiling.member_bits,
                   header->of_warps);
  if (begins_row) {
    state = initial_coordinates();
  }

  // A constant input can hold the plain recursion at a fixed point, where it has no error, while a
  // narrow filter would magnify the rounding of this state. So a chunk that begins close to the
  // steady state of its first sample is filtered as its difference from that level.
  const T level = count > 0 ? chunk[0] : T{};
  S difference = state;
  add_multiple(difference, cascade.steady_coordinates, T{} - level);
  const bool is_settled = difference.norm1() < kSettledFraction * state.norm1();
  if (is_settled) {
    state = difference;
    add_to_samples(chunk, count, T{} - level);
  }
  basis->from_coordinates(state);
  if (begins_row && job.start == Start::kGiven && !is_settled) {
    state = given_state();
  }

#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    chunk[i] = cascade.step(state, chunk[i]);
  }
  if (is_settled) {
    add_to_samples(chunk, count, cascade.gain * level);
    add_multiple(state, cascade.steady, level);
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
