// A series whose terms are written out as code:  y[n] = sum_t c[t] * (the product of t's factors).
//
// cuconv/_volterra/codegen.py writes the `Terms` type. It nests the terms by their shared factors,
// so each costs one multiply-add, and loops over those that differ only by a delay.
//
// Mapping  One block per tile of outputs. It stages their samples, and each thread sums kEach
//          neighbouring outputs, which share every coefficient and most samples in registers.
// Cost     One multiply-add a term and output, and one 16-byte load of coefficients for several.
// Needs    Shared memory for the staged coefficients, and then for a tile of sums or, if they are
//          more, the staged samples and magnitudes of a tile and its halo; y overlaps no input.
#include "common/block_copy.cuh"
#include "volterra/signals.cuh"

namespace cuconv {

// One value for each of a thread's outputs.
template <typename V, int kEach>
struct Lanes {
  V items[kEach];
};

template <typename V, int kEach>
__device__ inline V lane_of(const Lanes<V, kEach>& values, int i) {
  return values.items[i];
}

template <typename V>
__device__ inline V lane_of(const V& same_for_all, int) {
  return same_for_all;
}

// `FirstLanes<n>` is a `LaneList<0, ..., n - 1>`.
template <int... kLanes>
struct LaneList {};
template <int kCount, int... kLanes>
struct FirstLanes : FirstLanes<kCount - 1, kCount - 1, kLanes...> {};
template <int... kLanes>
struct FirstLanes<0, kLanes...> : LaneList<kLanes...> {};

// factor * value + sum. The last two are lanes or coefficients. A loop over the lanes would give
// the same code, but to unroll one for every term triples the compiler's time, and to copy the
// arguments adds half.
template <int... kLanes, typename Factor, typename Value, typename Sum>
__device__ __forceinline__ auto nest(LaneList<kLanes...>, const Factor& factor, const Value& value,
                                     const Sum& sum) {
  return Lanes<decltype(lane_of(sum, 0)), sizeof...(kLanes)>{
      multiply_add(factor.items[kLanes], lane_of(value, kLanes), lane_of(sum, kLanes))...};
}

// Runs of coefficients, which begin on whole vectors.
template <typename T>
struct Coefficients {
  static constexpr int kRun = 4;

  const T* first;

  __device__ Coefficients from(unsigned offset) const {
    return {first + offset};
  }

  __device__ Vector<T, kRun> run(int index) const {
    return reinterpret_cast<const Vector<T, kRun>*>(first)[index];
  }
};

// The factors of a thread's outputs. Index 0 of `samples` and `magnitudes` is at the first output.
template <typename S, int kEach, typename SampleView, typename MagnitudeView>
struct Window {
  SampleView samples;
  MagnitudeView magnitudes;
  int delay;

  __device__ Window delayed(int more) const {
    return {samples, magnitudes, delay + more};
  }

  __device__ Lanes<S, kEach> sample(int lag) const {
    return gather<S>(samples, lag, false);
  }

  __device__ Lanes<S, kEach> conjugate(int lag) const {
    return gather<S>(samples, lag, true);
  }

  __device__ Lanes<Real<S>, kEach> magnitude(int lag) const {
    return gather<Real<S>>(magnitudes, lag, false);
  }

  template <typename V, typename View>
  __device__ Lanes<V, kEach> gather(const View& view, int lag, bool conjugated) const {
    Lanes<V, kEach> values;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      values.items[i] = conjugate_if(conjugated, view[i - lag - delay]);
    }
    return values;
  }
};

template <typename S, typename X>
struct Magnitudes {
  Samples<S, X> samples;

  __device__ Real<S> operator[](index_t index) const {
    return magnitude(samples[index]);
  }
};

// Stages a tile and its halo. The tile's loads are all under way before the first is used.
template <int kThreads, int kEach, bool kHasMagnitudes, typename S, typename X>
__device__ inline void stage_samples(S* samples, Real<S>* magnitudes, const Samples<S, X>& source,
                                     int length) {
  const auto stage = [&](int i, S sample) {
    samples[i] = sample;
    if constexpr (kHasMagnitudes) {
      magnitudes[i] = magnitude(sample);
    }
  };
  S loaded[kEach + 1];
#pragma unroll
  for (int i = 0; i <= kEach; ++i) {
    const int index = i * kThreads + threadIdx.x;
    loaded[i] = source.at_if(index, i < kEach || index < length);
  }
#pragma unroll
  for (int i = 0; i <= kEach; ++i) {
    const int index = i * kThreads + threadIdx.x;
    if (i < kEach || index < length) {
      stage(index, loaded[i]);
    }
  }
#pragma unroll 1
  for (int index = (kEach + 1) * kThreads + threadIdx.x; index < length; index += kThreads) {
    stage(index, source[index]);
  }
}

// S is the type of the samples, which may be real where the sums T are not. Without kStaged the
// factors come from global memory, which serves lags of any length. The coefficients do too, unless
// kStagedCoefficients is their number.
template <typename X, typename Y, typename S, typename T, typename Terms, int kRank, int kThreads,
          int kEach, bool kStaged, int kStagedCoefficients, int kMinBlocks>
__global__ __launch_bounds__(kThreads, kMinBlocks) void term_sum(
    const X* x, const T* __restrict__ coefficients, Y* y,
    const __grid_constant__ Signals<kRank> signals) {
  constexpr int kTile = kThreads * kEach;
  unsigned tile = blockIdx.x;
  signals.take_member(tile, x, y);
  const index_t first = index_t{tile} * kTile;
  const int mine = threadIdx.x * kEach;
  T* const room = shared_memory<T>() + kStagedCoefficients;
  const Coefficients<T> c{kStagedCoefficients > 0 ? shared_memory<T>() : coefficients};
  static_assert(kStaged || kStagedCoefficients == 0, "they arrive with the samples");

  Lanes<T, kEach> sums;
  if constexpr (kStaged) {
    const int length = signals.past + kTile + signals.future;
    S* const samples = reinterpret_cast<S*>(room);
    Real<S>* const magnitudes = reinterpret_cast<Real<S>*>(samples + length);
    copy_block_async<kThreads>(shared_memory<T>(), coefficients, kStagedCoefficients * sizeof(T));
    stage_samples<kThreads, kEach, Terms::kHasMagnitudes>(
        samples, magnitudes, signals.template samples<S>(x, first - signals.past), length);
    wait_for_copies();
    __syncthreads();
    const int now = signals.past + mine;
    Terms::sum(sums, Window<S, kEach, const S*, const Real<S>*>{samples + now, magnitudes + now, 0},
               c);
    __syncthreads();
  } else {
    const auto source = signals.template samples<S>(x, first + mine);
    Terms::sum(sums, Window<S, kEach, Samples<S, X>, Magnitudes<S, X>>{source, {source}, 0}, c);
  }

  // Regroup, so that a warp stores neighbours.
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    room[mine + i] = sums.items[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int output = i * kThreads + threadIdx.x;
    store_whole(y + (first + output) * signals.y_stride, convert<Y>(room[output]),
                first + output < signals.m);
  }
}

}  // namespace cuconv
