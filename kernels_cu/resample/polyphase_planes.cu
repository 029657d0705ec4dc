// Resampling straight from global memory, where a large `down` or rows that lie side by side let
// neighbouring threads read neighbouring samples; see planes.cuh.
//
// Mapping  A thread has kCycles cycles of one phase of one row, and one split of the planes.
//          Neighbouring threads take neighbouring rows, and then neighbouring planes. The splits
//          are added in shared memory.
// Cost     kCycles + 2 kPatch - 1 loads for kCycles * kPatch products.
// Needs    Zero padding; shared memory for every thread's sums; y overlaps no input.
#include "common/divisor.cuh"
#include "common/vector.cuh"
#include "resample/planes.cuh"

namespace cuconv {

// cuconv/_resample/algorithms/polyphase_planes.py fills this.
struct Sharing {
  index_t period;
  index_t advance;
  Divisor column_tiles;
  Divisor phases;
  Divisor cycle_tiles;
  int column_bits;
};

// Values that lie `step_bytes` apart in global memory.
template <typename T, typename Stored>
struct Spaced {
  const Stored* first;
  index_t step_bytes;

  __device__ T operator[](index_t i) const {
    return convert<T>(*add_bytes(first, i * step_bytes));
  }

  __device__ Spaced operator+(index_t count) const {
    return {add_bytes(first, count * step_bytes), step_bytes};
  }
};

// The samples of a plane near an end of the row. Only those from `begin` to before `end` exist.
template <typename T, typename X>
struct PaddedPlane {
  Spaced<T, X> samples;
  int begin;
  int end;

  __device__ T operator[](int i) const {
    const bool exists = static_cast<unsigned>(i - begin) < static_cast<unsigned>(end - begin);
    return convert<T>(load_or_zero((samples + i).first, exists));
  }

  __device__ PaddedPlane operator+(int count) const {
    return {samples + count, begin - count, end - count};
  }
};

// An end of the row, which lies `distance` samples after a thread's newest one.
class RowEnd {
 public:
  __device__ RowEnd(index_t distance, index_t advance)
      : cycles(distance > 0 ? (distance - 1) / advance + 1 : distance / advance),
        slack(cycles * advance - distance) {}

  // The first cycle whose sample is at or past the end, in the plane that lies `back` further back.
  __device__ int first_cycle(index_t back) const {
    constexpr index_t kFar = 1 << 29;
    return lesser(greater(cycles + (back > slack), -kFar), kFar);
  }

 private:
  index_t cycles;
  index_t slack;
};

// A thread's outputs are `period` apart, from `first_output` on.
template <int kCycles, int kSplits, int kThreads>
struct Assignment {
  int split;
  unsigned outer;
  index_t column;  // That of a spare thread lies past the last.
  index_t first_output;

  __device__ Assignment(const Sharing& sharing, int block)
      : split(threadIdx.x >> sharing.column_bits & (kSplits - 1)), outer(block) {
    const int columns = 1 << sharing.column_bits;
    column = index_t{sharing.column_tiles.peel(outer)} * columns + (threadIdx.x & (columns - 1));
    const index_t phase = sharing.phases.peel(outer);
    const index_t group =
        index_t{sharing.cycle_tiles.peel(outer)} * (kThreads / kSplits >> sharing.column_bits) +
        (threadIdx.x / kSplits >> sharing.column_bits);
    first_output = group * kCycles * sharing.period + phase;
  }

  // The thread's row of x, or its filter.
  template <typename T, typename Layout>
  __device__ const T* own(const T* array, const Layout& layout, const Rows& rows) const {
    return array + outer * layout.outer_stride +
           lesser(column, rows.inner - 1) * layout.inner_stride;
  }
};

// Adds the planes of one split. Returns whether the thread's windows reach past an end of the row.
template <int kPatch, int kSplits, int kCycles, typename T, typename X, typename H>
__device__ __forceinline__ bool add_planes(T (&sums)[kCycles], const X* row, const H* h,
                                           const Rows& rows, const Filter& filter, index_t advance,
                                           index_t first_output, int split) {
  const index_t position = rows.shift + first_output * filter.down;
  const index_t newest = position / filter.up, first_tap = position - newest * filter.up;
  const Spaced<Tap<H, T>, H> taps{h, filter.stride * index_t{sizeof(H)}};
  const index_t step = advance * filter.up, end = lesser(first_tap + step, filter.taps);
  Spaced<T, X> plane{row + (newest - split) * rows.stride,
                     advance * rows.stride * index_t{sizeof(X)}};
  index_t tap = first_tap + split * filter.up;

  // Testing each sample's index takes a quarter as many instructions as the products do.
  if (newest * filter.up >= filter.taps && newest + kCycles * advance <= rows.n) {
#pragma unroll 1
    for (; tap < end; tap += kSplits * filter.up, plane.first -= kSplits * rows.stride) {
      add_plane<kPatch>(sums, plane, taps, tap, step, filter.taps);
    }
    return false;
  }
  const RowEnd start(-newest, advance), stop(rows.n - newest, advance);
#pragma unroll 1
  for (index_t back = split; tap < end;
       back += kSplits, tap += kSplits * filter.up, plane.first -= kSplits * rows.stride) {
    const PaddedPlane<T, X> padded{plane, start.first_cycle(back), stop.first_cycle(back)};
    // Smaller patches leave registers for those tests.
    add_plane<(kPatch + 1) / 2>(sums, padded, taps, tap, step, filter.taps);
  }
  return true;
}

template <typename X, typename H, typename T, int kCycles, int kPatch, int kSplits, int kThreads>
__global__ __launch_bounds__(kThreads, 3) void polyphase_planes(
    const X* __restrict__ x, const H* __restrict__ h, T* __restrict__ y, const T fill,
    const __grid_constant__ Rows rows, const __grid_constant__ Filter filter,
    const __grid_constant__ Sharing sharing) {
  using Place = Assignment<kCycles, kSplits, kThreads>;
  const Place place(sharing, blockIdx.x);
  T sums[kCycles] = {};
  const bool is_padded =
      add_planes<kPatch, kSplits>(sums, place.own(x, rows, rows), place.own(h, filter, rows), rows,
                                  filter, sharing.advance, place.first_output, place.split);
  T* const parts = shared_memory<T>();
#pragma unroll
  for (int i = 0; i < kCycles; ++i) {
    parts[i * kThreads + threadIdx.x] = sums[i];
  }
  __syncthreads();

  // Each split then adds up some of the cycles. Keeping the place until here would cost registers.
  const Place again(sharing, opaque(int(blockIdx.x)));
  const int split = again.split, columns = 1 << sharing.column_bits;
  const index_t end = again.column < rows.inner ? rows.m : 0;
  y += again.outer * rows.m * rows.inner + again.column;
  index_t output = again.first_output + split * sharing.period;
#pragma unroll 1
  for (int i = split; i < kCycles && output < end;
       i += kSplits, output += kSplits * sharing.period) {
    const T* const of_splits = parts + i * kThreads + threadIdx.x - split * columns;
    T sum = {};
#pragma unroll 8
    for (int other = 0; other < kSplits; ++other) {
      // Beginning with its own split keeps each lane on a bank of its own.
      sum = sum + of_splits[((split + other) & (kSplits - 1)) * columns];
    }
    // The padding's zeros may have carried a NaN or Inf tap to an output that it has no part in.
    y[output * rows.inner] = is_padded && !is_finite(sum) ? plain_output(again.own(x, rows, rows),
                                                                         again.own(h, filter, rows),
                                                                         fill, rows, filter, output)
                                                          : filter.amplify(sum);
  }
}

}  // namespace cuconv
