// Filters up to three axes in one pass over memory:  y = deep(sum over terms of across(down(x))).
//
// Mapping  A block takes a tile of a plane (tile.cuh). Its threads filter strips of x down the
//          columns, from registers into shared memory, and then runs of that along the rows. For a
//          third axis the block marches through the planes, with partial sums in registers.
// Cost     A multiply-add for each tap of each axis. The halos come from the L2 cache.
// Needs    y does not overlap x. Taps through the planes need a `fill` of zero, a float y, and
//          terms that are added as they are, or only one.
#include "image/combination.cuh"
#include "image/taps.cuh"
#include "image/tile.cuh"

namespace cuconv {

// Floats are scaled down by a power of two while they are filtered. Otherwise the sum of two
// mirrored samples would overflow at the largest number, which is a common marker.
template <typename Y, typename T>
struct Headroom {
  T gain;
  T inverse;

  __device__ T applied(T sample) const {
    return kIsInteger<Y> ? sample : gain * sample;
  }

  // A finite sum stays finite, though it may have been rounded up.
  __device__ T undone(T sum) const {
    if constexpr (kIsInteger<Y>) {
      return sum;
    } else if constexpr (kSame<T, float>) {
      return multiply_towards_zero(sum, inverse);
    } else {
      const T largest = gain * 0x1.fffffffffffffp1023;
      return inverse * (isfinite(sum) ? greater(-largest, lesser(sum, largest)) : sum);
    }
  }
};

template <typename Y, typename Tile, typename Down, typename T>
__device__ __forceinline__ void filter_down(const Down& taps, const T (&window)[Tile::kStripWindow],
                                            int i, T* strip) {
  const T sum = taps.template output<Tile::kStrip>(window, i);
  strip[i * Tile::kSourcePitch] = Down::kIsIdentity ? sum : as_stored<Y>(sum);
}

// Hands each output of the run that begins at `samples` to `take(i, output)`.
template <typename Tile, typename Across, typename T, typename Take>
__device__ __forceinline__ void filter_across(const Across& taps, const T* samples,
                                              const Take& take) {
  T window[Tile::kRunWindow];
#pragma unroll
  for (int i = 0; i < Tile::kRunWindow; ++i) {
    window[i] = samples[i * Tile::kChannels];
  }
#pragma unroll
  for (int i = 0; i < Tile::kRun; ++i) {
    take(i, taps.template output<Tile::kRun>(window, i));
  }
}

template <typename X, typename Y, typename T, typename Tile, typename Combine, typename Deep,
          typename Down, typename Across, typename SecondDown, typename SecondAcross, int kTerms,
          int kAxes, int kMinBlocks>
__global__ __launch_bounds__(Tile::kThreads, kMinBlocks) void separable_filter(
    const X* __restrict__ x, Y* __restrict__ y, const __grid_constant__ Deep deep,
    const __grid_constant__ Down down, const __grid_constant__ Across across,
    const __grid_constant__ SecondDown second_down,
    const __grid_constant__ SecondAcross second_across, const T fill, const Headroom<Y, T> headroom,
    const __grid_constant__ Image<kAxes> image) {
  using Loader = StripLoader<X, Tile>;
  constexpr bool kIsDeep = !Deep::kIsIdentity;
  constexpr bool kGoesAcross = kIsDeep || kTerms == 2 || !Across::kIsIdentity;
  using Writer = ColumnWriter<Y, Tile, kGoesAcross>;
  using Total = typename Combine::Total;
  constexpr int kTermSize = Tile::kRows * Tile::kSourcePitch;
  auto* const table = shared_memory<typename Loader::RowTable>();
  T* const halfway = reinterpret_cast<T*>(table + 1);
  // Integers wrap alike before and after they are added to y.
  using Staged = Select<kIsInteger<Y>, Y, Total>;
  Staged* const totals = reinterpret_cast<Staged*>(halfway + kTerms * kTermSize);
  const Corner corner(image, Tile::kColumns, Tile::kRows, kGoesAcross);
  const ImageAxis& planes = image.others[0];
  Loader loader(x, image, corner, *table);

  const auto read_strip = [&](T(&window)[Tile::kStripWindow], int turn) {
    loader.read(window, turn, fill);
#pragma unroll
    for (T& sample : window) {
      sample = headroom.applied(sample);
    }
  };

  const auto filter_strips = [&] {
#pragma unroll
    for (int turn = 0; turn < Loader::kTurns; ++turn) {
      T* const strip = halfway + Loader::row(turn) * Tile::kSourcePitch + Loader::element(turn);
      if (loader.has_samples(turn)) {
        T window[Tile::kStripWindow];
        read_strip(window, turn);
#pragma unroll
        for (int i = 0; i < Tile::kStrip; ++i) {
          filter_down<Y, Tile>(down, window, i, strip);
          if constexpr (kTerms == 2) {
            filter_down<Y, Tile>(second_down, window, i, strip + kTermSize);
          }
        }
      } else if (Loader::exists(turn)) {
#pragma unroll 1
        for (int i = 0; i < kTerms * Tile::kStrip; ++i) {
          strip[i / Tile::kStrip * kTermSize + i % Tile::kStrip * Tile::kSourcePitch] =
              headroom.applied(fill);
        }
      }
    }
  };

  const auto term = [&](T sum) { return Combine::term(headroom.undone(sum)); };
  const auto filter_runs = [&] {
    // Sums that have yet to go through the planes stay as they are.
    const auto share = [&](T sum) -> Total { return kIsDeep ? Total(sum) : term(sum); };
    constexpr int kRowTasks = Tile::kRuns * Tile::kChannels;
#pragma unroll 1
    for (unsigned task = threadIdx.x; task < Tile::kRows * kRowTasks; task += Tile::kThreads) {
      const unsigned row = task / kRowTasks;
      const unsigned run = task % kRowTasks / Tile::kChannels;
      const unsigned first = run * Tile::kRun * Tile::kChannels + task % Tile::kChannels;
      const T* const samples = halfway + row * Tile::kSourcePitch + first;
      Total own[Tile::kRun];
      filter_across<Tile>(across, samples, [&](int i, T sum) { own[i] = share(sum); });
      if constexpr (kTerms == 2) {
        filter_across<Tile>(second_across, samples + kTermSize,
                            [&](int i, T sum) { own[i] += share(sum); });
      }
      Staged* const target = totals + row * Tile::kPitch + first;
#pragma unroll
      for (int i = 0; i < Tile::kRun; ++i) {
        target[i * Tile::kChannels] = own[i];
      }
    }
  };

  if constexpr (kIsDeep) {
    static_assert(Writer::kTurns == 1 && Tile::kRows % Writer::kRows == 0,
                  "a thread keeps the partial sums of one whole column");
    const Writer writer(y, image, corner, 0);
    const int steps = clamp_to(planes.n - corner.plane, image.planes) + Deep::kLength - 1;
    index_t plane = corner.plane + planes.first;
    index_t offset = (corner.plane - (Deep::kLength - 1)) * planes.y_stride;
    T partial[Writer::kRows][Deep::kLength - 1] = {};
    loader.load(extended_source(plane, planes.n, planes.boundary), planes.x_stride);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, offset += planes.y_stride) {
      filter_strips();
      if (step + 1 < steps) {  // The next plane arrives during the rest of this one's work.
        loader.load(extended_source(++plane, planes.n, planes.boundary), planes.x_stride);
      }
      __syncthreads();
      filter_runs();
      __syncthreads();
      T sums[Writer::kRows];
#pragma unroll
      for (int i = 0; i < Writer::kRows; ++i) {
        sums[i] = deep.push(partial[i], totals[writer.slot + i * Tile::kPitch]);
      }
      if (step >= Deep::kLength - 1) {
        writer.store(offset,
                     [&](int i, const Y* to) { return Combine::result(term(sums[i]), to); });
      }
    }
    return;
  }

  loader.load(corner.plane, planes.x_stride);
  if constexpr (kGoesAcross) {
    filter_strips();
    __syncthreads();
    filter_runs();
    __syncthreads();
  }
#pragma unroll
  for (int turn = 0; turn < Writer::kTurns; ++turn) {
    const Writer writer(y, image, corner, turn);
    const index_t offset = corner.plane * planes.y_stride;
    if constexpr (kGoesAcross) {
      const Staged* const column = totals + writer.slot;
      writer.store(offset, [&](int i, const Y* to) {
        return Combine::result(column[i * Tile::kPitch], to);
      });
    } else if (writer.count > 0) {  // A thread's strip is then its column of outputs too.
      T window[Tile::kStripWindow];
      read_strip(window, turn);
      T sums[Tile::kStrip];
#pragma unroll
      for (int i = 0; i < Tile::kStrip; ++i) {
        sums[i] = down.template output<Tile::kStrip>(window, i);
      }
      writer.store(offset, [&](int i, const Y* to) { return Combine::result(term(sums[i]), to); });
    }
  }
}

}  // namespace cuconv
