// A recursive filter along rows, in one pass over memory.
//
// Mapping  A block stages a stretch of one or more rows in shared memory. Each thread runs the
//          recursion over its chunk from a guess at its state. A scan (look_back.cuh) turns the
//          states that this leaves into the true initial ones, and each thread runs its chunk
//          again.
// Cost     One read and one write, and twice the recursion's multiply-adds.
// Needs    y is x itself or does not overlap it. With a tree, every bit of `progress` is set.
#include "iir/look_back.cuh"
#include "iir/rows.cuh"

namespace cuconv {

constexpr int kScanBits = 8;
constexpr int kScanThreads = 1 << kScanBits;
constexpr int kHeaderBytes = 16;  // A ticket comes first, in shared memory and in `progress`.

// A row of a block has 2^member_bits threads, its members. Each has a chunk of 2^chunk_bits
// samples.
struct Tiling {
  int chunk_bits;
  int member_bits;
  int row_pitch;
  int levels;  // Without a tree, a warp holds whole rows.
  // Where rows lie side by side in memory, neighbouring lanes move samples of neighbouring rows.
  bool loads_across;
  bool stores_across;
};

enum class Start : int { kAtRest, kGiven, kSteady };

// cuconv/_iir/algorithms/scan.py fills this struct. y[i] is output `first + i * step`.
struct ScanJob {
  PaddedRows source;
  Rows target;
  index_t first;
  index_t step;
  index_t nodes;        // Each row's tree has so many.
  unsigned row_groups;  // This many blocks have the same stretch of time.
  unsigned tiles;
  Tiling tiling;
  Start start;
  bool keeps_state;
};

// One thread's row of a block, for one phase of the work.
template <typename T>
class StagedRow {
 public:
  index_t row;
  index_t start;  // This is the first staged sample's place in the padded row.
  int length;
  int loaded;  // This counts the next block's first sample too, which that block writes only later.
  int member;

  __device__ StagedRow(const ScanJob& job, unsigned block, bool across) : tiling_(job.tiling) {
    const int row_bits = kScanBits - tiling_.member_bits;
    const int staged_bits = tiling_.member_bits + tiling_.chunk_bits;
    const int own = across ? threadIdx.x % (1 << row_bits) : threadIdx.x >> tiling_.member_bits;
    member = across ? threadIdx.x >> row_bits : threadIdx.x % (1 << tiling_.member_bits);
    row = (index_t{block % job.row_groups} << row_bits) + own;
    start = index_t{block / job.row_groups} << staged_bits;
    const index_t padded = job.source.rows.n + 2 * job.source.edge;
    loaded = row < job.target.count ? clamp_to(padded - start, (1 << staged_bits) + 1) : 0;
    length = lesser(loaded, 1 << staged_bits);
    samples_ = shared_memory<T>() + kHeaderBytes / sizeof(T) + own * tiling_.row_pitch;
  }

  // One spare element after each chunk puts the chunks' k-th samples into different banks.
  __device__ T* at(unsigned index) const {
    return samples_ + index + (index >> tiling_.chunk_bits);
  }

  // The members take turns at `count` items. This is how many this one gets.
  __device__ int share_of(int count) const {
    return (count - member + members() - 1) >> tiling_.member_bits;
  }

  __device__ int members() const {
    return 1 << tiling_.member_bits;
  }

 private:
  const Tiling& tiling_;
  T* samples_;
};

template <typename T, typename X>
__device__ __forceinline__ void load_block(const X* x, const ScanJob& job, unsigned block) {
  const StagedRow<T> staged(job, block, job.tiling.loads_across);
  const auto& [rows, edge, padding] = job.source;
  const int begin = clamp_to(edge - staged.start, staged.loaded);
  const int end = clamp_to(edge + rows.n - staged.start, staged.loaded);
  const X* const row = x + rows.offset(staged.row);

  int index = begin + staged.member;
  const X* sample = row + (staged.start - edge + index) * rows.stride;
  const index_t stride = staged.members() * rows.stride;
#pragma unroll 16
  for (int left = staged.share_of(end - begin); left > 0; --left) {
    if constexpr (kSame<X, T>) {
      copy_async(staged.at(index), sample);
    } else {
      *staged.at(index) = convert<T>(*sample);
    }
    index += staged.members();
    sample += stride;
  }
#pragma unroll 1
  for (int i = staged.member; i < begin + staged.loaded - end; i += staged.members()) {
    index = i < begin ? i : i - begin + end;
    *staged.at(index) = job.source.sample<T>(row, staged.start + index);
  }
  wait_for_copies();
}

template <typename T>
__device__ __forceinline__ void store_block(T* y, const ScanJob& job, unsigned block) {
  const StagedRow<T> staged(job, block, job.tiling.stores_across);
  const auto kept_before = [&](index_t place) {
    const index_t outputs = greater<index_t>(place - job.first, 0);
    return lesser(job.step == 1 ? outputs : (outputs + job.step - 1) / job.step, job.target.n);
  };
  const index_t begin = kept_before(staged.start);
  const index_t end = kept_before(staged.start + staged.length);

  unsigned index = job.first + (begin + staged.member) * job.step - staged.start;
  const unsigned index_step = staged.members() * job.step;
  y += job.target.offset(staged.row) + (begin + staged.member) * job.target.stride;
  const index_t stride = staged.members() * job.target.stride;
#pragma unroll 8
  for (int left = staged.share_of(end - begin); left > 0; --left) {
    *y = *staged.at(index);
    index += index_step;
    y += stride;
  }
}

// Blocks begin in no promised order. With tickets, the tiles that one waits for have all started.
__device__ inline unsigned draw_ticket(unsigned* counter) {
  unsigned* const drawn = shared_memory<unsigned>();
  if (threadIdx.x == 0) {
    *drawn = atomicAdd(counter, 1u) + 1;
  }
  __syncthreads();
  return *drawn;
}

// The states are dense, as [section][outer][kOrder][inner].
template <int kOrder>
__device__ inline index_t state_offset(const Rows& rows, index_t row, int i) {
  const index_t line = (i / kOrder * rows.count + row - row % rows.inner) * kOrder;
  return line + i % kOrder * rows.inner + row % rows.inner;
}

// `matrices` has the basis of the scan, and then P[0], P[1] and so on in that basis.
template <typename X, typename T, typename C, int kSections, int kOrder, int kMinBlocks>
__global__ __launch_bounds__(kScanThreads, kMinBlocks) void scan_filter(
    const X* x, T* y, const T* zi, T* zf, unsigned* progress,
    const StateMatrix<C, kSections, kOrder>* __restrict__ matrices,
    const __grid_constant__ Cascade<C, kSections, kOrder> cascade,
    const __grid_constant__ ScanJob job) {
  using S = State<T, kSections, kOrder>;
  using N = Node<S, Select<sizeof(Real<T>) == 4, unsigned, unsigned long long>>;
  const Tiling& tiling = job.tiling;
  const unsigned block = tiling.levels ? draw_ticket(progress) : blockIdx.x;
  load_block<T>(x, job, block);
  __syncthreads();

  const StagedRow<T> staged(job, block, false);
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
        state.values[i] = zi[state_offset<kOrder>(job.target, staged.row, i)];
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
  const auto* const powers = matrices + 1 + tiling.chunk_bits;
  const index_t tile = (staged.start + first) >> (tiling.chunk_bits + kWarpBits);
  S entry = {};
  if (tiling.levels && staged.length > 0 && tile < job.tiles) {
    N* const nodes = reinterpret_cast<N*>(progress + kHeaderBytes / sizeof(unsigned));
    const Tree<N> tree = {nodes + staged.row * job.nodes, job.tiles, tiling.levels};
    entry = look_back(state, tree, tile, powers);
  }
  state = shuffle(state, (lane() - 1) % kWarp);
  state = staged.member % kWarp ? state : entry;
  state = scan_lanes(state, powers, lesser(tiling.member_bits, kWarpBits));
  matrices[0].from_coordinates(state);

  state = begins_row ? S{} : state;  // The basis of a filter with a NaN coefficient is NaN too.
  add_initial_state(state);
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    chunk[i] = cascade.step(state, chunk[i]);
  }
  if (job.keeps_state && count > 0 && staged.start + first + count == job.source.rows.n) {
#pragma unroll
    for (int i = 0; i < S::kSize; ++i) {
      zf[state_offset<kOrder>(job.target, staged.row, i)] = state.values[i];
    }
  }
  __syncthreads();
  store_block(y, job, block);
}

}  // namespace cuconv
