// The variance of each window of some images, by one launch for each axis of the window.
//
// Mapping  A few threads for each chunk of outputs (boxes.cuh).
// Cost     One pass over memory, and two or three loads an output.
// Needs    All arrays have the images' dense layout. Windows that stick out repeat the last sample.
//
// Samples count from a *pivot*, which is a sample that all of a chunk's boxes hold. So no offset
// costs any digits, and a flat window has a variance of exactly zero. Only a pivot that is an
// outlier of a long box can, and then the variance counts as out of range.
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

template <typename T>
struct alignas(2 * sizeof(T)) Moments {
  T first;
  T second;

  __device__ Moments operator+(Moments other) const {
    return {first + other.first, second + other.second};
  }
};

template <typename X, typename T, bool kIsFirst>
struct MomentLine {
  using Sum = Moments<T>;
  struct Total {
    Sum moments;
    T pivot;
    T shift;
  };
  const X* samples;
  const PartialWindow<T>* partial;
  index_t stride;
  index_t last;
  T gain;
  T pivot;
  T shift;  // After the first axis, deviations count from the mean of the pivot's own window.

  __device__ void pivot_on(index_t index) {
    pivot = sample(index);
    shift = kIsFirst ? 0 : partial[index * stride].mean;
  }

  __device__ T sample(index_t index) const {
    return convert<T>(samples[index * stride]);
  }

  __device__ Sum at(index_t index) const {
    if constexpr (kIsFirst) {  // The compiler can leave a negative zero out of a sum.
      return moments_of(sample(index), -0.0, -0.0);
    } else {
      const PartialWindow<T> window = partial[index * stride];
      return moments_of(sample(index), window.mean - shift, window.variance);
    }
  }

  __device__ Sum beyond(index_t index) const {
    return at(lesser(index, last));
  }

  __device__ Total total(Sum moments) const {
    return {moments, pivot, shift};
  }

  __device__ Sum adopts(const Total& total, int count) const {
    const PartialWindow<T> chunk = window_of(total.moments, T{1} / count);
    const Sum each = moments_of(total.pivot, chunk.mean + total.shift - shift, chunk.variance);
    return {count * each.first, count * each.second};
  }

  // The window whose samples have these sums. Its mean counts from the pivot.
  __device__ static PartialWindow<T> window_of(Sum sums, T reciprocal) {
    const T mean = reciprocal * sums.first;
    const T square = reciprocal * sums.second;
    const T variance = square - mean * mean;
    if (sums.second == 0 || is_nan(sums.second)) {
      return {0, sums.second};
    }
    const bool has_digits = variance >= square * (1 / kContrast<T>) && is_finite(square);
    return {has_digits ? mean : 0,
            has_digits ? fmax(variance, T{kLeastVariance}) : __uint_as_float(0x7f800000)};
  }

 private:
  // A square may vanish, but a window that is not flat must not look so.
  __device__ Sum moments_of(T own, T mean, T variance) const {
    const T deviation = gain * (own - pivot) + mean;
    return {deviation, deviation * deviation + variance + (own == pivot ? 0 : T{kLeastVariance})};
  }
};

template <typename X, typename T, int kEach, bool kIsFirst, bool kIsLast>
__global__ __launch_bounds__(kItemThreads, 16 / sizeof(T)) void box_variances(
    const X* __restrict__ x, Select<kIsLast, T, PartialWindow<T>>* __restrict__ y,
    typename MomentLine<X, T, kIsFirst>::Total* totals,
    const PartialWindow<T>* __restrict__ partial, ImageScale* scales, const index_t image_rows,
    const __grid_constant__ BoxJob job) {
  const Chunk<kEach> chunk(job);
  const index_t offset = chunk.offset_in(job.source);
  ImageScale& scale = scales[chunk.row / image_rows];
  MomentLine<X, T, kIsFirst> line = {x + offset, partial + offset, job.source.stride,
                                     job.source.n - 1, T(scale.gain)};
  line.pivot_on(lesser(chunk.start + chunk.length() - 1, line.last));
  if (job.makes_totals) {
    chunk.write_total(line, totals);
    return;
  }
  Moments<T> sums[kEach];
  chunk.sum_boxes(line, totals, sums);

  const T reciprocal = T{1} / job.size;
  const T pivot_level = line.gain * (line.pivot - T(scale.level)) + line.shift;
  Select<kIsLast, T, PartialWindow<T>> results[kEach];
  float loudest = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const auto [mean, variance] = line.window_of(sums[i], reciprocal);
    if constexpr (kIsLast) {
      const T level = pivot_level + mean;
      loudest = fmax(loudest, static_cast<float>(level * level + variance));
      results[i] = variance;
    } else {
      const T own = line.sample(lesser(chunk.own_start() + i, line.last));
      results[i] = {is_finite(variance) ? mean + line.shift - line.gain * (own - line.pivot) : 0,
                    variance};
    }
  }
  if constexpr (kIsLast) {
    raise_to(&scale.loudest, loudest);
  }
  chunk.store(y, results);
}

}  // namespace cuconv
