// The gradient of a filter's taps,  dh[j] = sum_i g[i] * x[i + origin + j],  as a weight-gradient
// GEMM (common/gemm/wgrad_gemm.cuh). With j = 16 c + r along the inner axis, that is
//
//   dh[r][c] = sum_i g[i - r] * x[i + origin + 16 c],
//
// so both operands are views of a *line* of samples. Each tap along the other axes has a line of x
// and columns of its own.
//
// Mapping  One warp per tile and split. A step is kLength terms of one row of g.
// Cost     One pass over g for each tile, and over x for each of its lines, mostly from the cache.
// Needs    Shared memory for two stages. It writes  partials[split][item][column][r].
#include "common/boundary.cuh"
#include "common/gemm/wgrad_gemm.cuh"

namespace cuconv {

constexpr int kFineTaps = 16;

// cuconv/_signal/gradient.py fills these. Strides count elements.
struct OuterAxis {
  index_t x_stride;
  index_t g_stride;
  index_t samples;
  index_t origin;
  Divisor outputs;
  Divisor taps;
  Divisor items;  // An axis along which the filter changes has these, with one output and one tap.
};

template <int kRank>
struct Correlation {
  OuterAxis outer[kRank];  // The innermost axis is first.
  index_t x_stride;
  index_t g_stride;
  index_t samples;
  index_t outputs;
  index_t origin;
  Divisor row_steps;
  Divisor line_columns;
};

// Rows are g, delayed. `first` is the step's first term.
template <typename T>
struct DelayedRows {
  const Word<T>* first;

  __device__ Pair<Word<T>> pair(int mma_step, int i, int which) const {
    const Word<T>* const own = first + (which - static_cast<int>(quad()));
    return {own[(mma_step - i) * kMmaStepWords], own[(mma_step - i) * kMmaStepWords + 4]};
  }

  __device__ void load_fragment(Word<T> (&words)[4], int mma_step, int fragment) const {
    load_fragment_by_pairs(words, *this, mma_step, fragment);
  }
};

// Columns are x, advanced; kSpread of them share a line.
template <typename T, int kLength, int kSpread>
struct AdvancedColumns {
  // A gap after every 16 samples puts neighbouring columns on different banks.
  __device__ static constexpr unsigned place(unsigned sample) {
    return sample + sample / kFineTaps * 4;
  }

  static constexpr int kSamples = kLength + (kSpread - 1) * kFineTaps;
  static constexpr int kPitch = (kSamples + kFineTaps) / kFineTaps * (kFineTaps + 4);

  const Word<T>* lines;

  __device__ Pair<Word<T>> pair(int mma_step, int lane_column, int offset, int which) const {
    const unsigned column = lane_column + offset;
    const Word<T>* const own =
        lines + column / kSpread * kPitch + place(column % kSpread * kFineTaps);
    return {own[place(mma_step * kMmaStepWords) + which],
            own[place(mma_step * kMmaStepWords) + which + 4]};
  }

  __device__ Pair<Word<T>> fragment(int mma_step, int across) const {
    return pair(mma_step, quad(), 8 * across, quad_member());
  }
};

template <typename E, typename T, typename Tile, int kRank, int kLength, int kSpread>
struct LineLoader {
  using Columns = AdvancedColumns<T, kLength, kSpread>;
  static constexpr int kLines = Tile::kColumns / kSpread;
  static constexpr int kDelayed = kLength + kFineTaps;

  const E* x;
  const E* g;
  const Correlation<kRank>& layout;
  const SplitKBlock<Tile>& split;

  __device__ unsigned steps() const {
    return split.steps;
  }

  __device__ int mma_steps(unsigned step) const {
    step += split.first_step;
    const index_t first = index_t{layout.row_steps.peel(step)} * kLength;
    const int terms = clamp_to(layout.outputs + kFineTaps - 1 - first, kLength);
    return round_up(terms, 4 * kMmaStepWords) / kMmaStepWords;
  }

  // The samples that one column meets in one step.
  struct Line {
    const E* x;  // The rows of both operands.
    const E* g;
    index_t first;  // The step's first term.
    unsigned column;
    bool present;
  };

  __device__ Line find_line(unsigned step, unsigned tile_column) const {
    unsigned row = split.first_step + step;
    const index_t first = index_t{layout.row_steps.peel(row)} * kLength;
    unsigned tap = split.first_column + tile_column;
    Line line{x, g, first, layout.line_columns.peel(tap), true};
    unsigned item = split.item;
#pragma unroll
    for (const OuterAxis& axis : layout.outer) {
      const unsigned output = axis.outputs.peel(row) + axis.items.peel(item);
      index_t sample = axis.origin + output + axis.taps.peel(tap);
      line.present &= find_source<Boundary::kZero>(sample, axis.samples);
      line.x += sample * axis.x_stride;
      line.g += output * axis.g_stride;
    }
    line.present &= tap == 0;
    return line;
  }

  // One of the tile's sums, over just the terms that have both factors. The GEMM puts zeros for the
  // others, and a NaN or an infinity that meets one would spoil a tap that never sees it.
  __device__ T clipped_sum(int delay, unsigned tile_column) const {
    T total{};
#pragma unroll 1
    for (unsigned step = 0; step < split.steps && !is_nan(total); ++step) {
      const Line line = find_line(step, tile_column);
      const index_t advance = layout.origin + line.column * kFineTaps;
      const index_t end = lesser(lesser(layout.outputs + delay, layout.samples - advance),
                                 line.present ? line.first + kLength : 0);
      T sum{};
#pragma unroll 4
      for (index_t i = greater(greater<index_t>(delay, -advance), line.first); i < end; ++i) {
        sum = multiply_add(convert<T>(line.g[(i - delay) * layout.g_stride]),
                           convert<T>(line.x[(i + advance) * layout.x_stride]), sum);
      }
      total = total + sum;
    }
    return total;
  }

  __device__ void fetch(unsigned step, int stage) const {
    const Line own = find_line(step, lane() % kLines * kSpread);  // Lane l finds line l.
    const unsigned lines = __ballot_sync(kAllLanes, own.present);

    T* const delayed = buffer(stage);
    stage_line<kDelayed, false>(delayed, own.g, layout.g_stride, own.first - kFineTaps,
                                layout.outputs);
    const index_t start = own.first + layout.origin + shuffle(own.column, 0) * kFineTaps;
#pragma unroll 1
    for (int line = 0; line < kLines; ++line) {
      stage_line<Columns::kSamples, true>(delayed + kDelayed + line * Columns::kPitch,
                                          x + shuffle<index_t>(own.x - x, line), layout.x_stride,
                                          start, lines >> line & 1 ? layout.samples : 0);
    }
  }

  __device__ DelayedRows<T> rows(int stage) const {
    return {reinterpret_cast<const Word<T>*>(buffer(stage) + kFineTaps)};
  }

  __device__ Columns columns(int stage) const {
    return {reinterpret_cast<const Word<T>*>(buffer(stage) + kDelayed)};
  }

  __device__ static T* buffer(int stage) {
    return shared_memory<T>() + stage * (kDelayed + kLines * Columns::kPitch);
  }

  // kCount of a row's n samples, from `start` on, with zeros outside it.
  template <int kCount, bool kGaps>
  __device__ static void stage_line(T* line, const E* row, index_t stride, index_t start,
                                    index_t n) {
    const int skipped = clamp_to(-start, kCount);
    const unsigned inside = clamp_to(n - start, kCount) - skipped;
    const E* sample = row + (start + lane()) * stride;
    line += kGaps ? Columns::place(lane()) : lane();
#pragma unroll
    for (int i = 0; i < kCount; i += kWarp, sample += kWarp * stride) {
      T* const slot = line + (kGaps ? Columns::place(i) : i);
      const bool present = i + lane() - skipped < inside;
      if (i + kWarp <= kCount || i + lane() < kCount) {
        if constexpr (kSame<E, T>) {
          copy_async_or_zero(slot, sample, present);
        } else {
          *slot = convert<T>(load_or_zero(sample, present));
        }
      }
    }
  }
};

// A line has kSpread columns, or a multiple of the tile's, which is then kSpread.
template <typename E, typename MmaPolicy, int kRank, int kLength, int kSpread>
__global__ __launch_bounds__(kWarp) void filter_gradient(
    const E* __restrict__ x, const E* __restrict__ g,
    typename MmaPolicy::Sum* __restrict__ partials, const __grid_constant__ WgradGemm sum,
    const __grid_constant__ Correlation<kRank> layout) {
  using T = typename MmaPolicy::Sum;
  using Tile = typename MmaPolicy::Tile;
  static_assert(Tile::kThreads == kWarp && Tile::kRows == kFineTaps,
                "a warp has one row of fragments");
  const SplitKBlock<Tile> split(sum);
  const LineLoader<E, T, Tile, kRank, kLength, kSpread> loader{x, g, layout, split};
  gemm<MmaPolicy, 2>(loader, [&](const Accumulators<T, Tile>& sums) {
    T* const own = split.matrix(partials, sum) + quad() +
                   (index_t{split.first_column} + 2 * quad_member()) * kFineTaps;
    unsigned suspects = 0;
#pragma unroll
    for (int index = 0; index < 2 * sums.kColumns; ++index) {
      const int i = index % 2, j = index / 2;
      own[(j / 2 * 8 + j % 2) * kFineTaps + 8 * i] = sums.at(i, j);
      suspects |= is_nan(sums.at(i, j)) << index;
    }
#pragma unroll 1
    for (; suspects != 0; suspects &= suspects - 1) {
      const int i = (__ffs(suspects) - 1) % 2, j = (__ffs(suspects) - 1) / 2;
      const int column = j / 2 * 8 + j % 2;
      own[column * kFineTaps + 8 * i] =
          loader.clipped_sum(quad() + 8 * i, column + 2 * quad_member());
    }
  });
}

}  // namespace cuconv
