// The variance of each window of some images, by one launch for each axis of the window.
//
// Mapping  A few threads for each chunk of outputs (boxes.cuh).
// Cost     One pass over memory, and two or three loads an output. The sums have double precision.
// Needs    All arrays have the images' dense layout. Windows that stick out repeat the last sample.
//
// Samples count from a *pivot*, which is a sample that all of a chunk's boxes hold. So no offset
// costs any digits, and a flat window has a variance of exactly zero.
#include "image/boxes.cuh"
#include "image/scale.cuh"

namespace cuconv {

// A window along the axes so far, after the gain. Its mean counts from its own first sample. An
// infinite variance stands for one that is out of range.
template <typename T>
struct alignas(2 * sizeof(T)) PartialWindow {
  T mean;
  T variance;
};

struct alignas(16) Moments {
  double first;
  double second;

  __device__ Moments operator+(Moments other) const {
    return {first + other.first, second + other.second};
  }
};

template <typename X, typename T, bool kIsFirst>
struct MomentLine {
  using Sum = Moments;
  struct Total {
    Moments moments;
    double pivot;
  };
  const X* samples;
  const PartialWindow<T>* partial;
  index_t stride;
  double gain;
  double pivot;

  __device__ double sample(index_t index) const {
    return convert<double>(samples[index * stride]);
  }

  __device__ Moments at(Inside place) const {
    const double own = sample(place.index);
    if constexpr (kIsFirst) {
      return moments_of(own, -0.0, -0.0);  // Only a negative zero can be left out of a sum.
    } else {
      const PartialWindow<T> window = partial[place.index * stride];
      return moments_of(own, window.mean, window.variance);
    }
  }

  __device__ Moments at(index_t source) const {
    return at(Inside{source});
  }

  __device__ Total total(Moments moments) const {
    return {moments, pivot};
  }

  __device__ Moments adopts(const Total& total, int count) const {
    const auto [first, second] = total.moments;
    const bool is_in_range = is_finite(second);
    const double mean = is_in_range ? first / count : 0;
    const double squares = is_in_range ? fmax(second - first * mean, 0x1p-60 * second) : second;
    const Moments each = moments_of(total.pivot, mean, 0);
    return {count * each.first, count * each.second + squares};
  }

 private:
  __device__ Moments moments_of(double own, double mean, double variance) const {
    const double deviation = gain * (own - pivot) + mean;
    if constexpr (kSame<X, double>) {  // The square of a double may vanish.
      variance += own == pivot ? 0 : 0x1p-1000;
    }
    return {deviation, deviation * deviation + variance};
  }
};

template <typename X, typename T, int kEach, bool kIsFirst, bool kIsLast>
__global__ __launch_bounds__(kItemThreads, 2) void box_variances(
    const X* __restrict__ x, const PartialWindow<T>* __restrict__ partial,
    Select<kIsLast, T, PartialWindow<T>>* __restrict__ y,
    typename MomentLine<X, T, kIsFirst>::Total* totals, ImageScale* scales,
    const index_t image_rows, const __grid_constant__ BoxJob job) {
  const Chunk<kEach> chunk(job);
  const index_t offset = job.source.offset(chunk.row);
  const index_t last = job.source.n - 1;
  ImageScale& scale = scales[chunk.row / image_rows];
  MomentLine<X, T, kIsFirst> line = {x + offset, partial + offset, job.source.stride, scale.gain};
  line.pivot = line.sample(lesser(chunk.start + chunk.length() - 1, last));
  if (job.makes_totals) {
    chunk.write_total(line, totals);
    return;
  }
  Moments sums[kEach];
  chunk.sum_boxes(line, totals, sums);

  const double reciprocal = 1.0 / job.size;
  const double pivot_level = line.gain * (line.pivot - scale.level);
  Select<kIsLast, T, PartialWindow<T>> results[kEach];
  float loudest = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const auto [first, second] = sums[i];
    const double mean = reciprocal * first;
    const T exact = reciprocal * second - mean * mean;
    const T squares = second;
    const T variance = second == 0          ? 0
                       : is_finite(squares) ? fmax(exact, T{kLeastVariance})
                                            : squares;
    if constexpr (kIsLast) {
      const float level = pivot_level + mean;
      loudest = fmax(loudest, level * level + static_cast<float>(variance));
      results[i] = variance;
    } else {
      const double own = line.sample(lesser(chunk.own_start() + i, last));
      const T relative = mean - line.gain * (own - line.pivot);
      results[i] = {is_finite(variance) ? relative : 0, variance};
    }
  }
  if constexpr (kIsLast) {
    raise_to(&scale.loudest, loudest);
  }
  chunk.store(y, results);
}

}  // namespace cuconv
