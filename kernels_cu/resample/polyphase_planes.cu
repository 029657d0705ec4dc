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
  int split_bits;
};

// The samples of a plane, from one on. Those from `begin` to before `end` exist.
template <typename T, typename X>
struct PlaneWindow {
  const X* sample;
  index_t step_bytes;
  int begin;
  int end;

  __device__ T operator[](int i) const {
    const bool exists = static_cast<unsigned>(i - begin) < static_cast<unsigned>(end - begin);
    return convert<T>(load_or_zero(add_bytes(sample, i * step_bytes), exists));
  }

  __device__ PlaneWindow operator+(int count) const {
    return {add_bytes(sample, count * step_bytes), step_bytes, begin - count, end - count};
  }
};

template <typename A, typename H>
struct StridedTaps {
  const H* first;
  index_t stride;

  __device__ A operator[](index_t i) const {
    return convert<A>(first[i * stride]);
  }

  __device__ StridedTaps operator+(index_t count) const {
    return {first + count * stride, stride};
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

template <typename X, typename H, typename T, int kCycles, int kPatch, int kThreads>
__global__ __launch_bounds__(kThreads, 4) void polyphase_planes(
    const X* __restrict__ x, const H* __restrict__ h, T* __restrict__ y, const T fill,
    const __grid_constant__ Rows rows, const __grid_constant__ Filter filter,
    const __grid_constant__ Sharing sharing) {
  const int columns = 1 << sharing.column_bits, splits = 1 << sharing.split_bits;
  const int group_bits = sharing.column_bits + sharing.split_bits;
  const int split = threadIdx.x >> sharing.column_bits & (splits - 1);
  unsigned outer = blockIdx.x;
  const index_t wanted = sharing.column_tiles.peel(outer) * columns + (threadIdx.x & (columns - 1));
  const index_t column = lesser(wanted, rows.inner - 1), phase = sharing.phases.peel(outer);
  const index_t group = index_t{sharing.cycle_tiles.peel(outer)} * (kThreads >> group_bits) +
                        (threadIdx.x >> group_bits);
  const index_t first_output = group * kCycles * sharing.period + phase;
  const index_t position = rows.shift + first_output * filter.down;
  const index_t newest = position / filter.up, first_tap = position - newest * filter.up;
  x += outer * rows.outer_stride + column * rows.inner_stride;
  h += outer * filter.outer_stride + column * filter.inner_stride;

  T sums[kCycles] = {};
  const index_t advance = sharing.advance;
  const RowEnd start(-newest, advance), stop(rows.n - newest, advance);
#pragma unroll 1
  for (index_t back = split; back < advance && first_tap + back * filter.up < filter.taps;
       back += splits) {
    const PlaneWindow<T, X> window{x + (newest - back) * rows.stride,
                                   advance * rows.stride * index_t{sizeof(X)},
                                   start.first_cycle(back), stop.first_cycle(back)};
    add_plane<kPatch>(sums, window, StridedTaps<Tap<H, T>, H>{h, filter.stride},
                      first_tap + back * filter.up, advance * filter.up, filter.taps);
  }

  // Each split then adds up some of the cycles.
  T* const parts = shared_memory<T>();
#pragma unroll
  for (int i = 0; i < kCycles; ++i) {
    parts[i * kThreads + threadIdx.x] = sums[i];
  }
  __syncthreads();
  const bool is_padded = newest * filter.up < filter.taps || newest + kCycles * advance > rows.n;
  y += outer * rows.m * rows.inner + column;
#pragma unroll 1
  for (int i = split; i < kCycles; i += splits) {
    const T* const of_splits = parts + i * kThreads + threadIdx.x - split * columns;
    T sum = {};
#pragma unroll 4
    for (int other = 0; other < splits; ++other) {
      // Beginning with its own split keeps each lane on a bank of its own.
      sum = sum + of_splits[((split + other) & (splits - 1)) * columns];
    }
    const index_t output = first_output + i * sharing.period;
    if (wanted < rows.inner && output < rows.m) {
      // The padding's zeros may have carried a NaN or Inf tap to an output that it has no part in.
      y[output * rows.inner] = is_padded && !is_finite(sum)
                                   ? plain_output(x, h, fill, rows, filter, output)
                                   : filter.amplify(sum);
    }
  }
}

}  // namespace cuconv
