// The mean of each box along rows:  y[i] = sum_{j < size} x[i + first + j] / size.
//
// Mapping  A few threads for each chunk of outputs (boxes.cuh).
// Cost     One pass over memory, and two or three loads an output. The sums have double precision.
// Needs    y does not overlap x.
#include "image/boxes.cuh"
#include "image/combination.cuh"
#include "image/taps.cuh"

namespace cuconv {

template <typename X>
struct SampleLine {
  using Sum = double;
  using Total = double;
  const X* samples;
  index_t stride;
  double fill;
  double gain;

  __device__ double at(Inside sample) const {
    const double value = convert<double>(samples[sample.index * stride]);
    return kSame<X, double> ? gain * value : value;
  }

  __device__ double at(index_t source) const {
    return source < 0 ? fill : at(Inside{source});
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

template <typename X, typename Y, int kEach>
__global__ __launch_bounds__(kItemThreads) void box_means(const X* __restrict__ x,
                                                          Y* __restrict__ y, double* totals,
                                                          const Mean mean,
                                                          const __grid_constant__ BoxJob job) {
  const Chunk<kEach> chunk(job);
  const SampleLine<X> line = {x + job.source.offset(chunk.row), job.source.stride, mean.fill,
                              mean.gain};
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
