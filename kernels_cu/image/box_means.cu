// The mean of each box along rows:  y[i] = sum_{j < size} x[i + first + j] / size.
//
// Mapping  A few threads for each chunk of outputs (boxes.cuh).
// Cost     One pass over memory, and two or three loads an output. The sums have double precision.
// Needs    y does not overlap x.
#include "image/boxes.cuh"
#include "image/combination.cuh"
#include "image/taps.cuh"

namespace cuconv {

// `extended_source` for an index that lies less than n - 1 past an end.
__device__ inline index_t near_source(index_t index, index_t n, Boundary boundary) {
  const index_t nearest = greater<index_t>(0, lesser(index, n - 1));
  const index_t inwards = index < 0 ? 1 : -1;
  const index_t mirrored = 2 * nearest - index - (boundary == Boundary::kSymmetric ? inwards : 0);
  const index_t copied = boundary == Boundary::kEdge   ? nearest
                         : boundary == Boundary::kWrap ? index + inwards * n
                                                       : mirrored;
  return index == nearest ? index : boundary == Boundary::kConstant ? -1 : copied;
}

// The whole rule is too long to repeat for each load of an unrolled loop.
__device__ __noinline__ inline index_t far_source(index_t index, index_t n, Boundary boundary) {
  return extended_source(index, n, boundary);
}

// With kIsNear no index lies a row's length or more past the row's ends. The boundary rule then
// needs no division, and loads need not wait for branches.
template <typename X, bool kIsNear>
struct SampleLine {
  using Sum = double;
  using Total = double;
  const X* samples;
  const BoxJob& job;
  double fill;
  double gain;

  __device__ double at(index_t index) const {
    const double value = convert<double>(samples[index * job.source.stride]);
    return kSame<X, double> ? gain * value : value;
  }

  __device__ double beyond(index_t index) const {
    const index_t source = kIsNear ? near_source(index, job.source.n, job.boundary)
                                   : far_source(index, job.source.n, job.boundary);
    const double sample = at(greater<index_t>(source, 0));
    return source < 0 ? fill : sample;
  }

  __device__ double total(double sum) const {
    return sum;
  }

  __device__ double adopts(double total, int) const {
    return total;
  }
};

// Doubles are scaled by `gain`, so that their sums cannot overflow. `fill` and `reciprocal` allow
// for that.
struct Mean {
  double fill;
  double gain;
  double reciprocal[2];
};

// A call of `far_source` needs more registers.
template <bool kIsNear>
constexpr int kMinBoxBlocks = kIsNear ? 3 : 2;

template <typename X, typename Y, int kEach, bool kIsNear>
__global__ __launch_bounds__(kItemThreads, kMinBoxBlocks<kIsNear>) void box_means(
    const X* __restrict__ x, Y* __restrict__ y, double* totals, const Mean mean,
    const __grid_constant__ BoxJob job) {
  const Chunk<kEach> chunk(job);
  const SampleLine<X, kIsNear> line = {x + chunk.offset_in(job.source), job, mean.fill, mean.gain};
  if (job.makes_totals) {
    chunk.write_total(line, totals);
    return;
  }
  double sums[kEach];
  chunk.sum_boxes(line, totals, sums);
  Y results[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    results[i] = convert<Y>(
        Combination<Y, double, false, false, false>::term(mean_of(sums[i], mean.reciprocal)));
  }
  chunk.store(y, results);
}

}  // namespace cuconv
