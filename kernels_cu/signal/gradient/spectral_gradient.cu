// The gradient of a long real filter:  dh[j] = sum_{b, i} g[b][i] * x[b][i + origin + j].
//
// Mapping  A block is one thread group of BlockFft. It takes one piece of one filter's taps and a
//          split of the *steps*, which are the segments of all the signals that share the filter.
//          It adds up FFT(x) * conj(FFT(g)), and transforms that sum back once. It writes
//          partials[split][filter][tap]  for reduce_partials.cu.
// Cost     Two transforms a step. x and g cross memory once for each piece.
// Needs    A piece of no more taps than g has samples; shared memory for a transform and a sum.
//
// Each tap has the accuracy of signal/guard.cuh, with g in the filter's place. The taps whose
// windows hold no loud sample of x are a range, and another round on their windows alone serves
// them. Values that are not finite, or are outside the middle band, cost one more round too.
#include "signal/guard.cuh"

namespace cuconv {

// cuconv/_signal/algorithms/spectral_gradient.py fills this.
struct Splitting {
  index_t split_stride;
  Divisor pieces;  // The pieces of all filters count.
  unsigned split_steps;
  int piece_taps;
  int hop;
};

// Places in a segment. Tap j of the piece meets place i + j of x with place i of g.
struct Places {
  int begin;
  int end;

  __device__ bool is_empty() const {
    return end <= begin;
  }
};

// What a round does to an operand before its transform.
struct Mending {
  bool drops_non_finite;
  Gain gain;
};

template <typename X, typename T, int kSize, bool kUnitStride>
class Correlation {
 public:
  using Layout = Segment<T, 1, kSize, 1, false, false>;
  using Points = typename Layout::Points;
  static constexpr int kThreads = Layout::Fft::kGroupThreads;

  struct Levels {
    Level x;
    Level g;
  };

  const typename Layout::Fft fft{};

  __device__ Correlation(const X* x, const X* g, index_t first_tap, unsigned split,
                         const Geometry<1>& steps, const Splitting& splitting)
      : x(x), g(g), first_tap(first_tap), split(split), steps(steps), splitting(splitting) {}

  // The mask of this thread's places among them.
  __device__ static unsigned mask_of(Places places) {
    const auto before = [](int limit) {
      return (1ull << (limit - int(threadIdx.x) + kThreads - 1) / kThreads) - 1;
    };
    return before(greater(places.end, 0)) & ~before(greater(places.begin, 0));
  }

  // Leaves the spectrum of these taps in `sum`. The levels are from before any gain.
  __device__ __forceinline__ Levels add_up(Points& sum, Places taps, Mending of_x, Mending of_g,
                                           const Complex<T>* table) const {
    // The sum waits in shared memory, since the registers hold two transforms.
    Complex<T>* const kept = fft.slot(kSize) + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      kept[i * kThreads] = {};
    }
    Levels levels{};
#pragma unroll 1
    for (unsigned index = first_step(); index < last_step(); ++index) {
      const Step step = step_at(index, taps);
      Points samples, factors;
      step.x.load(samples);
      step.g.load(factors);
      levels.x = greater(levels.x, mend(samples, of_x));
      if (step.x.places.is_empty()) {
        levels.g = greater(levels.g, mend(factors, of_g));
        continue;
      }
      transform(samples, table);
      levels.g = greater(levels.g, mend(factors, of_g));
      transform(factors, table);
#pragma unroll
      for (int i = 0; i < kRadix; ++i) {
        kept[i * kThreads] =
            multiply_add(conjugate_if(true, factors[i]), samples[i], kept[i * kThreads]);
      }
    }
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      sum[i] = T{1} / kSize * kept[i * kThreads];
    }
    levels = {highest(levels.x), highest(levels.g)};
    fft.meet();
    return levels;
  }

  // Those of the taps whose windows hold no finite sample that reaches a level. On ordinary data
  // the first step leaves none.
  __device__ Places without_loud(const Places taps, Level loud) const {
    Places left = taps;
#pragma unroll 1
    for (unsigned index = first_step(); index < last_step() && !left.is_empty(); ++index) {
      const Step step = step_at(index, taps);
      Points samples;
      step.x.load(samples);
      Layout::drop_from(samples, kInfinite<T>);
      const unsigned marks = Layout::at_least(samples, loud);
      // The windows of taps up to its place hold an early sample, and those from some tap on a
      // late.
      const index_t outputs = steps.axes[0].m;
      const unsigned early =
          marks & mask_of({0, clamp_to(outputs - step.first + taps.begin, kSpan)});
      const unsigned late = marks & ~early;
      if (early != 0) {
        const index_t place = step.first + place_of(31 - __clz(early));
        left.begin = greater(left.begin, clamp_to(place + 1, kSpan));
      }
      if (late != 0) {
        const index_t place = step.first + place_of(__ffs(late) - 1);
        left.end = lesser(left.end, clamp_to(place + 1 - outputs, kSpan));
      }
      left = {int(highest(2 * left.begin) / 2), kSpan - int(highest(2 * (kSpan - left.end)) / 2)};
    }
    return left;
  }

  // Each warp reads both operands, and follows the values that are not finite to its own taps.
  __device__ __noinline__ Infinities find_infinities(Places taps) const {
    const unsigned sought = mask_of(taps);
    Infinities found{};
#pragma unroll 1
    for (unsigned index = first_step(); index < last_step(); ++index) {
      const Step step = step_at(index, taps);
      step.x.for_each_non_finite([&](int place, T value) {
        const unsigned reached = mask_of({place + 1 - step.g.places.end, place + 1});
        add_products(found, sought & reached, value, [&](int tap) { return step.g[place - tap]; });
      });
      step.g.for_each_non_finite([&](int place, T value) {
        const Places meeting{step.x.places.begin - place, step.x.places.end - place};
        const unsigned reached = steps.boundary == Boundary::kZero ? mask_of(meeting) : ~0;
        add_products(found, sought & reached, value, [&](int tap) { return step.x[place + tap]; });
      });
      if (__ballot_sync(kAllLanes, (found.positive & found.negative) != sought) == 0) {
        break;
      }
    }
    return found;
  }

  __device__ static int place_of(int index) {
    return threadIdx.x + index * kThreads;
  }

 private:
  static constexpr int kSpan = 2 * kSize;

  // An operand's segment, which is zero outside its places.
  struct Row {
    const X* start;
    index_t stride;
    Places places;

    __device__ T operator[](int place) const {
      const bool present = places.begin <= place && place < places.end;
      return convert<T>(load_or_zero(start + place * stride, present));
    }

    __device__ __forceinline__ void load(Points& points) const {
      const unsigned present = mask_of(places);
      const X* source = opaque(start + threadIdx.x * stride);
#pragma unroll
      for (int i = 0; i < Layout::kHeld; ++i, source += kThreads * stride) {
        Layout::held(points, i) = convert<T>(load_or_zero(source, present >> i & 1));
      }
    }

    // All lanes of a warp make each visit.
    template <typename Visit>
    __device__ void for_each_non_finite(const Visit& visit) const {
#pragma unroll 1
      for (int first = places.begin; first < places.end; first += kWarp) {
        const T own = (*this)[first + lane()];
        for (unsigned left = __ballot_sync(kAllLanes, !is_finite(own)); left != 0;
             left &= left - 1) {
          visit(first + __ffs(left) - 1, shuffle(own, __ffs(left) - 1));
        }
      }
    }
  };

  struct Step {
    Row x;
    Row g;
    index_t first;  // So many samples of g's signal lie before the segment.
  };

  const X* x;
  const X* g;
  index_t first_tap;
  unsigned split;
  const Geometry<1>& steps;
  const Splitting& splitting;

  __device__ unsigned first_step() const {
    return split * splitting.split_steps;
  }

  __device__ unsigned last_step() const {
    return lesser(first_step() + splitting.split_steps, steps.items);
  }

  __device__ Step step_at(unsigned index, Places taps) const {
    const SignalAxis& axis = steps.axes[0];
    const Item<1> item = steps.locate(index);
    const index_t first = item.tile[0] * splitting.hop;
    const index_t start = axis.origin + first_tap + first;
    const int count = clamp_to(axis.m - first, splitting.hop);
    const Places samples{greater(taps.begin, clamp_to(-start, kSpan)),
                         lesser(taps.end - 1 + count, clamp_to(axis.n - start, kSpan))};
    const index_t x_stride = kUnitStride ? 1 : axis.x_stride;
    const index_t g_stride = kUnitStride ? 1 : axis.y_stride;
    return {{x + item.offset.x + start * x_stride, x_stride, samples},
            {g + item.offset.y + first * g_stride, g_stride, {0, count}},
            first};
  }

  __device__ __forceinline__ static Level mend(Points& points, Mending mending) {
    if (mending.drops_non_finite) {
      Layout::drop_from(points, kInfinite<T>);
    }
    const Level level = Survey::of(points).level();
    Layout::apply(points, mending.gain);
    return level;
  }

  __device__ __forceinline__ void transform(Points& points, const Complex<T>* table) const {
    fft.meet();
    fft.forward(points, table);
  }

  // The block's highest even number.
  __device__ unsigned highest(unsigned number) const {
    fft.meet();
    return fft.highest_with_flag(number);
  }

  // `other(tap)` is the value's factor in the sum of each tap that it reaches.
  template <typename Other>
  __device__ static void add_products(Infinities& found, unsigned reached, T value,
                                      const Other& other) {
    if (is_nan(value)) {
      found = {found.positive | reached, found.negative | reached};
    }
    for (reached &= ~(found.positive & found.negative); reached != 0; reached &= reached - 1) {
      const int i = __ffs(reached) - 1;
      const T product = value * other(place_of(i));
      found.positive |= unsigned{may_have_sign<1>(product)} << i;
      found.negative |= unsigned{may_have_sign<-1>(product)} << i;
    }
  }
};

// The items of `pieces` are the pieces of each filter, and those of `steps` the segments of each
// signal that shares one. In both, y stands for g.
template <typename X, typename T, int kSize, bool kUnitStride, int kMinBlocks>
__global__ __launch_bounds__(kSize / kRadix, kMinBlocks) void spectral_gradient(
    const X* __restrict__ x, const X* __restrict__ g, T* __restrict__ partials,
    const Complex<T>* __restrict__ table, const __grid_constant__ Geometry<1> pieces,
    const __grid_constant__ Geometry<1> steps, const __grid_constant__ Splitting splitting) {
  using Sum = Correlation<X, T, kSize, kUnitStride>;
  using Layout = typename Sum::Layout;
  unsigned split = blockIdx.x;
  const Item<1> piece = pieces.locate(splitting.pieces.peel(split));
  const index_t first_tap = piece.tile[0] * splitting.piece_taps, taps = pieces.axes[0].k;
  const Sum correlation(x + piece.offset.x, g + piece.offset.y, first_tap, split, steps, splitting);
  T* const first = partials + split * splitting.split_stride + piece.offset.filter * taps +
                   first_tap + threadIdx.x;

  Places pending{0, clamp_to(taps - first_tap, splitting.piece_taps)};
  unsigned spoilt = 0;
  Mending of_x{}, of_g{};
  while (correlation.fft.any(Sum::mask_of(pending) & ~spoilt)) {
    typename Sum::Points sum;
    const auto levels = correlation.add_up(sum, pending, of_x, of_g, table);
    if (greater(levels.x, levels.g) >= kInfinite<T>) {
      const Infinities found = Sum(correlation).find_infinities(pending);
      spoilt = found.positive | found.negative;
      typename Layout::template Targets<T, true>{first}.store_each(
          spoilt, [&](int index) { return found.value<T>(index); });
      of_x.drops_non_finite = of_g.drops_non_finite = true;
      continue;
    }
    const Gain x_gain = Gain::for_band(band_of(levels.x)),
               g_gain = Gain::for_band(band_of(levels.g));
    const bool is_silent = levels.x == 0 || levels.g == 0;
    if (!is_silent && (x_gain.steps != of_x.gain.steps || g_gain.steps != of_g.gain.steps)) {
      of_x.gain = x_gain;
      of_g.gain = g_gain;
      continue;
    }
    correlation.fft.inverse(sum, table);
    Layout::undo(sum, {of_x.gain.steps + of_g.gain.steps});
    // A later round overwrites the taps that this one does not serve.
    typename Layout::template Targets<T, true>{first, 0, Sum::mask_of(pending) & ~spoilt}.store(
        sum);
    if (is_silent || levels.x < kOctave<T>) {
      return;
    }
    pending = correlation.without_loud(pending, least_loud<T>({levels.x}));
  }
}

}  // namespace cuconv
