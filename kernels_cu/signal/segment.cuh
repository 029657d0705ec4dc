// A box of the extended signal, as one transform holds it.
//
// Its sides, the *spans*, are powers of two. Along each axis the first `overlap` results wrap
// around and are dropped, and segments start a `hop` apart so that the others meet.
//
// One transform of the box in row-major order does for all its axes, since what spills from a row
// into the next lands on dropped results. Real samples fill both parts of the points (see
// kRightAngle in common/block_fft.cuh). They come from one signal, so the rounding error of a loud
// channel never reaches a quiet one.
//
// A segment too long for that is *split*: laid out in rows of `pitch` samples, with a transform for
// each column. Once twiddled, every row of bins is a circular convolution of its own.
//
// In a partitioned convolution the geometry is that of the filter's first *piece*. Each piece has
// its own run of blocks, its own spectra and its own partial sums.
#pragma once

#include "common/block_fft.cuh"
#include "signal/geometry.cuh"
#include "signal/range.cuh"

namespace cuconv {

// cuconv/_signal/algorithms/transform_launches.py fills these.
template <int kRank>
struct Pieces {
  index_t y_stride;
  index_t filters;
  Divisor blocks;
  Divisor counts[kRank];
  int last_taps[kRank];
};

template <int kRank>
struct Cutting {
  index_t spectrum_stride;  // The bins of neighbouring segments lie this far apart in memory.
  unsigned hop[kRank];
  int overlap[kRank];
  int span_bits[kRank];
  int pitch_bits;
  // Windows::surely_all_hold need test only every so many of a thread's samples: 1, 2 or 4. It
  // cannot pass with 0.
  int test_step;
  bool skips_padding;  // Whether that step suffices even without the samples of zero padding.
  Pieces<kRank> pieces;
};

// One thread's part of a segment: kHeld samples of type T, evenly spaced along the first axis. A
// mask has a bit for each. With kMayWrap, a segment of one axis loads a circular signal faster.
template <typename T, int kSegmentRank, int kSize, int kThreadGroups, bool kInterleaved,
          bool kSplit, bool kPartitioned = false, bool kMayWrap = false>
class Segment {
 public:
  static constexpr int kRank = kSegmentRank;
  using R = Real<T>;
  using Fft = BlockFft<R, kSize, kThreadGroups, kInterleaved, !kIsComplex<T>>;
  using Points = typename Fft::Points;
  static constexpr int kHeld = kRadix * sizeof(Complex<R>) / sizeof(T);
  static constexpr unsigned kAllHeld = (1ull << kHeld) - 1;

  const Geometry<kRank>& geometry;
  const Cutting<kRank>& cutting;
  const Fft fft{};
  // A spare thread group repeats the last item, because every thread must reach the barriers.
  bool is_spare;
  Offsets offset;

  // The other spans multiply to at most kGroupThreads. A split axis has a tile for each column.
  __device__ Segment(const Geometry<kRank>& geometry, const Cutting<kRank>& cutting, unsigned block)
      : geometry(geometry), cutting(cutting) {
    unsigned piece = block;
    block = kPartitioned ? cutting.pieces.blocks.peel(piece) : block;
    const unsigned index = block * kThreadGroups + fft.thread_group;
    const Item<kRank> item = geometry.locate(lesser(index, geometry.items - 1));
    is_spare = index >= geometry.items;
    offset = item.offset;
    if constexpr (kPartitioned) {
      enter_piece(piece);
    }
    column = item.tile[0] & ((1 << pitch_bits()) - 1);
    constexpr int kGroupBits = floor_log2(Fft::kGroupThreads);
    spacing_bits = kGroupBits + pitch_bits();
    int member = fft.member;
#pragma unroll
    for (int a = kRank - 1; a > 0; --a) {
      tile[a] = item.tile[a];
      place[a] = member & ((1 << cutting.span_bits[a]) - 1);
      member >>= cutting.span_bits[a];
      spacing_bits -= cutting.span_bits[a];
    }
    tile[0] = item.tile[0] >> pitch_bits();
    place[0] = (member << pitch_bits()) + column;
  }

  __device__ index_t taps(int a) const {
    const bool is_last = kPartitioned && pieces[a] + 1 == cutting.pieces.counts[a].value;
    return is_last ? cutting.pieces.last_taps[a] : geometry.axes[a].k;
  }

  template <typename MaybeConstPoints>
  __device__ static auto& held(MaybeConstPoints& points, int index) {
    if constexpr (kIsComplex<T>) {
      return points[index];
    } else {
      return index < kRadix ? points[index].re : points[index - kRadix].im;
    }
  }

  // Returns the mask of the samples that take part in sums, which zero padding does not.
  // kUnitStride is that of the first axis.
  template <bool kUnitStride = false, typename X>
  __device__ __forceinline__ unsigned load(Points& points, const X* x, T fill) const {
    const index_t stride = kUnitStride ? 1 : geometry.axes[0].x_stride;
    x += offset.x;
    bool in_padding = false;
#pragma unroll
    for (int a = 1; a < kRank; ++a) {
      const index_t source = geometry.axes[a].source(start(a) + place[a], geometry.boundary);
      x += source * geometry.axes[a].x_stride;
      in_padding |= source < 0;
    }
    const X* next = x + (start(0) + place[0]) * stride;
    const index_t step = stride * (1 << spacing_bits);
    const int span = kHeld << spacing_bits;
    if (!in_padding && geometry.axes[0].contains(start(0), span)) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i, next += step) {
        held(points, i) = convert<T>(*next);
      }
      return kAllHeld;
    }
    if (kMayWrap && geometry.boundary == Boundary::kWrap &&
        geometry.axes[0].n >> spacing_bits != 0) {
      load_around(points, x, stride);
      return kAllHeld;
    }
    const int end = in_padding ? 0 : clamp_to(geometry.axes[0].n - start(0), span);
    const unsigned inside = between(clamp_to(-start(0), span), end);
    if (sizeof(X) < sizeof(T) && geometry.boundary <= Boundary::kConstant &&
        level_of(fill - convert<T>(X{})) == 0) {
      // Widening a sample under its load's predicate would wait for that load before the next.
#pragma unroll
      for (int i = 0; i < kHeld; ++i, next += step) {
        held(points, i) = convert<T>(load_or_zero(next, inside >> i & 1));
      }
    } else {
      if (geometry.boundary > Boundary::kConstant) {
        load_beyond(points, x, kAllHeld & ~inside);
      } else {
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          held(points, i) = fill;
        }
      }
#pragma unroll
      for (int i = 0; i < kHeld; ++i, next += step) {
        if (inside >> i & 1) {
          held(points, i) = convert<T>(*next);
        }
      }
    }
    return geometry.boundary == Boundary::kZero ? inside : kAllHeld;
  }

  // Where the results go. Nothing else of the segment has to outlive a transform.
  template <typename Y, bool kUnitStride>
  struct Targets {
    Y* first;
    index_t given_step;
    unsigned wanted;
    bool conjugates;

    // A constant step becomes part of each store instruction.
    __device__ index_t step() const {
      return kUnitStride && kRank == 1 && !kSplit ? Fft::kGroupThreads : given_step;
    }

    __device__ __forceinline__ void store(const Points& points) const {
      Y* y = in_global_memory(first);
#pragma unroll
      for (int i = 0; i < kHeld; ++i, y += step()) {
        if (wanted >> i & 1) {
          *y = convert<Y>(conjugate_if(conjugates, held(points, i)));
        }
      }
    }

    // Stores `result(index)` as it is, for the results in a mask.
    template <typename Result>
    __device__ void store_each(unsigned mask, const Result& result) const {
#pragma unroll 1
      for (; mask != 0; mask &= mask - 1) {
        const int index = __ffs(mask) - 1;
        first[index * step()] = convert<Y>(result(index));
      }
    }
  };

  template <bool kUnitStride = false, typename Y>
  __device__ Targets<Y, kUnitStride> targets(Y* y) const {
    const index_t stride = kUnitStride ? 1 : geometry.axes[0].y_stride;
    y += offset.y + output(0) * stride;
    bool has_outputs = !is_spare;
#pragma unroll
    for (int a = 1; a < kRank; ++a) {
      y += output(a) * geometry.axes[a].y_stride;
      has_outputs &= place[a] >= cutting.overlap[a] && output(a) < geometry.axes[a].m;
    }
    // A launch has fewer than 2^31 outputs.
    const unsigned left = geometry.axes[0].m - first_output(0);
    const int count = has_outputs ? lesser(left, cutting.hop[0]) : 0;
    const unsigned wanted = between(cutting.overlap[0], cutting.overlap[0] + count);
    return {y, stride * (1 << spacing_bits), unsigned(opaque(wanted)),
            kIsComplex<T> && geometry.conjugate_output};
  }

  // The mask of the held samples that pass a test.
  template <typename Test>
  __device__ __forceinline__ static unsigned where(const Points& points, const Test& test) {
    unsigned marks = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      marks |= unsigned{test(held(points, i))} << i;
    }
    return marks;
  }

  // The mask of the samples, all finite, that reach a level. Shifting in the sign of a difference
  // takes two instructions for each, where a comparison would take three.
  // Only every kStep-th from kFirst on is tested, and the others count as reaching it.
  template <int kFirst = 0, int kStep = 1>
  __device__ __forceinline__ static unsigned at_least(const Points& points, Level level) {
    const R least = from_level<R>(level);
    unsigned below = 0;
#pragma unroll
    for (int i = kHeld - kStep + kFirst; i >= 0; i -= kStep) {
      below = __funnelshift_l(top_bits(larger_part(held(points, i)) - least), below, kStep);
    }
    constexpr unsigned kSigns = kAllHeld / ((1u << kStep) - 1) << (kStep - 1);
    return ~((below & kSigns) >> (kStep - 1 - kFirst)) & kAllHeld;
  }

  // Puts zeros for the samples from a level on.
  __device__ __forceinline__ static void drop_from(Points& points, Level level) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      held(points, i) = level_of(held(points, i)) < level ? held(points, i) : T{};
    }
  }

  // A barrier must come between this and a transform, or the next survey.
  __device__ __forceinline__ Survey survey_thread_group(const Points& points) const {
    return {fft.highest_with_flag(Survey::of(points).bits)};
  }

  __device__ __forceinline__ static void apply(Points& points, Gain gain) {
    if (gain.steps != 0) {
#pragma unroll
      for (Complex<R>& point : points) {
        point = gain.applied(point);
      }
    }
  }

  __device__ __forceinline__ static void undo(Points& points, Gain gain) {
    if (gain.steps != 0) {
#pragma unroll
      for (Complex<R>& point : points) {
        point = gain.undone(point);
      }
    }
  }

  // Where this thread's first bin lies among spectra whose columns are `stride` apart.
  __device__ index_t bin_offset(index_t stride) const {
    return tile[0] * cutting.spectrum_stride + ((fft.member << pitch_bits()) + column) * stride;
  }

  // The distance from each of this thread's bins to the next.
  __device__ index_t bin_step(index_t stride) const {
    return stride * (Fft::kGroupThreads << pitch_bits());
  }

  // The twiddle of a split segment: exp(-2 pi i column frequency / (kSize pitch)).
  template <bool kInverse>
  __device__ __forceinline__ void twiddle_columns(Points& points) const {
    if constexpr (kSplit) {
      // A whole turn is 2^32, so the angle is reduced exactly.
      constexpr int kSizeBits = floor_log2(kSize);
      const unsigned quarter = (kInverse ? column : -column) << (30 - kSizeBits - pitch_bits());
      const auto root = [&](int quarter_bins) { return unit_root<R>(quarter_bins * quarter); };
      twiddle(points, root(4 * Fft::bin(fft.member * kRadix) - !kIsComplex<T>),
              [&](int bit) { return root(4 * Fft::bin(1 << bit)); });
    }
  }

 private:
  unsigned tile[kRank];
  int place[kRank];  // The first held sample lies here in the segment.
  unsigned column;
  int spacing_bits;
  unsigned pieces[kRank] = {};  // So many pieces of the filter lie before this one.

  __device__ void enter_piece(unsigned piece) {
    offset.y += piece * cutting.pieces.y_stride;
    offset.filter += piece * cutting.pieces.filters;
#pragma unroll
    for (int a = kRank - 1; a >= 0; --a) {
      pieces[a] = cutting.pieces.counts[a].peel(piece);
      offset.h += pieces[a] * geometry.axes[a].k * geometry.axes[a].h_stride;
    }
  }

  __device__ int pitch_bits() const {
    return kSplit ? cutting.pitch_bits : 0;
  }

  __device__ index_t first_output(int a) const {
    return tile[a] * cutting.hop[a];
  }

  // The output along axis `a` that the first held sample turns into.
  __device__ index_t output(int a) const {
    return first_output(a) + (place[a] - cutting.overlap[a]);
  }

  // The segment's first sample.
  __device__ index_t start(int a) const {
    const SignalAxis& axis = geometry.axes[a];
    return first_output(a) + (axis.origin + pieces[a] * axis.k + taps(a) - 1 - cutting.overlap[a]);
  }

  // The held samples from place `begin` of the segment to before `end`.
  __device__ unsigned between(int begin, int end) const {
    const auto before = [&](int limit) {
      return (1ull << -((place[0] - limit) >> spacing_bits)) - 1;
    };
    return before(end) & ~before(begin);
  }

  // Every segment of a circular convolution crosses the end of x, so all these loads are made
  // together. The signal is no shorter than the distance between two held samples.
  template <typename X>
  __device__ __forceinline__ void load_around(Points& points, const X* x, index_t stride) const {
    const SignalAxis& axis = geometry.axes[0];
    const int spacing = 1 << spacing_bits;
    const index_t first = axis.source(start(0) + place[0], Boundary::kWrap);
    const int lap = clamp_to(axis.n, kHeld * spacing);
    int to_the_end = clamp_to(axis.n - first, kHeld * spacing);
    const X* next = x + first * stride;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      held(points, i) = convert<T>(*next);
      next += spacing * stride;
      to_the_end -= spacing;
      if (to_the_end <= 0) {
        next -= axis.n * stride;
        to_the_end += lap;
      }
    }
  }

  // The boundary rule is too long to unroll, and a rolled loop cannot index registers.
  // Samples that are not `wanted` get any value.
  template <typename X>
  __device__ __forceinline__ void load_beyond(Points& points, const X* x, unsigned wanted) const {
    const auto slot = [&](int i) -> T& {
      return reinterpret_cast<T*>(
          fft.slot(fft.member + i % kRadix * Fft::kGroupThreads))[i / kRadix];
    };
#pragma unroll 1
    for (unsigned left = wanted; left != 0; left &= left - 1) {
      const int i = __ffs(left) - 1;
      const index_t index = start(0) + place[0] + (i << spacing_bits);
      slot(i) = extended_sample(x, geometry.axes[0], index, geometry.boundary, T{});
    }
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      held(points, i) = slot(i);
    }
  }
};

}  // namespace cuconv
