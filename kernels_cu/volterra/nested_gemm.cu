// A series with many terms, by the nested sum of nest.cuh.
//
// Mapping  One block per tile of outputs and split of the steps. It stages the factors' values
//          once, and the lag matrix is a view of them. A short signal has several splits, so that
//          the GPU is full; reduce_partials.cu then adds their results.
// Cost     One multiply-add a term on tensor cores, and five loads from shared memory a bundle.
// Needs    Coefficients as [k-step][column][word]; shared memory for the stages and, with kStaged,
//          for each kind of factor in use; y overlaps no input.
#include "common/gemm/main_loop.cuh"
#include "volterra/nest.cuh"

namespace cuconv {

// cuconv/_volterra/algorithms/nested_gemm.py fills this. Offsets into shared memory count elements.
struct NestLayout {
  // Each kind's value for the tile's first output lies here. An unused kind's is negative.
  int origins[Factor::kKinds];
  int stages;  // The stages begin at this offset.
  int stage_size;
  Divisor splits;
  index_t split_stride;  // The splits' partial sums lie this far apart.
};

// The values of any factor at a tile's outputs.
template <typename T, typename X, int kRows, bool kStaged>
struct FactorValues {
  Samples<T, X> samples;
  const NestLayout& layout;

  struct Unstaged {
    Samples<T, X> samples;
    Factor factor;
    int row;

    __device__ T operator[](int more) const {
      return factor_value(factor.kind(), samples[row + more - factor.lag()]);
    }
  };

  // Starts to stage the samples, which have arrived after the next barrier.
  template <int kThreads>
  __device__ void stage(int past, int future) const {
    if constexpr (kStaged) {
      T* const values = shared_memory<T>();
      for (int i = threadIdx.x; i <= kRows; i += kThreads) {
        values[layout.origins[Factor::kOne] + i - 1] = convert<T>(1.0f);
      }
#pragma unroll 2
      for (int i = static_cast<int>(threadIdx.x) - past; i < kRows + future; i += kThreads) {
        const T sample = samples[i];
#pragma unroll
        for (int kind = Factor::kMagnitude; kind < Factor::kKinds; ++kind) {
          if (layout.origins[kind] >= 0) {
            values[layout.origins[kind] + i] =
                factor_value(static_cast<Factor::Kind>(kind), sample);
          }
        }
      }
    }
  }

  // Indexed by rows, from `row` on. With kStaged, the host has replaced each code in the tables by
  // the byte of shared memory that has the factor's value for the first row.
  __device__ auto of(Factor factor, int row) const {
    if constexpr (kStaged) {
      return add_bytes(shared_memory<const T>() + row, factor.code);
    } else {
      return Unstaged{samples, factor, row};
    }
  }
};

// The lag matrix as a left operand: word k of a row is the value of the k-th last factor there.
template <typename T, typename Tile, typename Values>
struct LagRows {
  const Values& values;
  const Factor* lasts;

  __device__ Pair<Word<T>> pair(int mma_step, int i, int which) const {
    const auto both =
        reinterpret_cast<const Pair<Factor>*>(lasts + mma_step * kMmaStepWords)[which];
    const int row = Tile::warp_row() + quad();
    return {as_word(values.of(both.items[0], row)[8 * i]),
            as_word(values.of(both.items[1], row)[8 * i])};
  }

  __device__ void load_fragment(Word<T> (&words)[4], int mma_step, int fragment) const {
    load_fragment_by_pairs(words, *this, mma_step, fragment);
  }

  __device__ static Word<T> as_word(T value) {
    if constexpr (kSame<T, float>) {
      return __float_as_uint(value);
    } else {
      return value;
    }
  }
};

// A stage holds a step's sheet, its last factors, and its coefficients.
template <typename T, typename Tile, typename Values, int kDepth, int kMaxMmaSteps>
struct NestLoader {
  using Columns = PackedColumns<Word<T>, Tile>;
  static constexpr int kLasts = sizeof(Sheet<kDepth>);
  static constexpr int kCoefficients = kLasts + kMaxMmaSteps * kMmaStepWords * sizeof(Factor);

  const Values& values;
  const T* coefficients;
  const Sheet<kDepth>* sheets;
  const Factor* lasts;
  const Step* own_steps;
  unsigned step_count;

  __device__ unsigned steps() const {
    return step_count;
  }

  __device__ int mma_steps(unsigned step) const {
    return own_steps[step].mma_steps;
  }

  __device__ void fetch(unsigned index, int stage) const {
    constexpr int kThreads = Tile::kThreads;
    const Step step = own_steps[index];
    const index_t first = step.first_mma_step;
    copy_block_async<kThreads>(buffer(stage) + kCoefficients,
                               add_bytes(coefficients, first * Columns::kMmaStepBytes),
                               step.mma_steps * Columns::kMmaStepBytes);
    copy_block_async<kThreads, kCoefficients - kLasts>(
        buffer(stage) + kLasts, lasts + first * kMmaStepWords,
        step.mma_steps * kMmaStepWords * sizeof(Factor));
    copy_block_async<kThreads, kLasts>(buffer(stage), sheets + step.sheet, sizeof(Sheet<kDepth>));
  }

  __device__ LagRows<T, Tile, Values> rows(int stage) const {
    return {values, reinterpret_cast<const Factor*>(buffer(stage) + kLasts)};
  }

  __device__ Columns columns(int stage) const {
    return {buffer(stage) + kCoefficients};
  }

  __device__ const Sheet<kDepth>& sheet(int stage) const {
    return *reinterpret_cast<const Sheet<kDepth>*>(buffer(stage));
  }

  __device__ unsigned char* buffer(int stage) const {
    const NestLayout& layout = values.layout;
    return reinterpret_cast<unsigned char*>(shared_memory<T>() + layout.stages +
                                            stage * layout.stage_size);
  }
};

// Multiplies a thread's two bundles of sums by their factors, and adds them to its rows' totals.
template <typename T, typename Tile, typename Values, int kDepth>
__device__ __forceinline__ void fold(T (&totals)[2 * Tile::kDown],
                                     const Accumulators<T, Tile>& sums, const Values& values,
                                     const Sheet<kDepth>& sheet, int depth) {
  constexpr int kRows = 2 * Tile::kDown;
  const int row = Tile::warp_row() + quad();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    T bundle[kRows] = {};
#pragma unroll
    for (int j = half * kBundleColumns; j < (half + 1) * kBundleColumns; ++j) {
      const auto inner = values.of(sheet.inner[j / 2 * 8 + 2 * quad_member() + j % 2], row);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        bundle[i] = multiply_add(inner[8 * i], sums.at(i, j), bundle[i]);
      }
    }
    const Factor* const factors = sheet.outer[4 * half + quad_member()];
#pragma unroll 1
    for (int level = 1; level < lesser(depth, kDepth); ++level) {
      const auto outer = values.of(factors[level], row);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        bundle[i] = outer[8 * i] * bundle[i];
      }
    }
    const auto outermost = values.of(factors[0], row);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      totals[i] = multiply_add(outermost[8 * i], bundle[i], totals[i]);
    }
  }
}

// Split s takes the steps from split_starts[s] to split_starts[s + 1].
template <typename X, typename Y, typename MmaPolicy, int kRank, int kDepth, int kMaxMmaSteps,
          int kStages, bool kStaged, int kMinBlocks>
__global__ __launch_bounds__(MmaPolicy::Tile::kThreads, kMinBlocks) void nested_gemm(
    const X* x, const typename MmaPolicy::Sum* __restrict__ coefficients, Y* y,
    const Sheet<kDepth>* __restrict__ sheets, const Factor* __restrict__ lasts,
    const Step* __restrict__ steps, const int* __restrict__ split_starts,
    const __grid_constant__ Signals<kRank> signals, const __grid_constant__ NestLayout layout) {
  using T = typename MmaPolicy::Sum;
  using Tile = typename MmaPolicy::Tile;
  using Values = FactorValues<T, X, Tile::kRows, kStaged>;
  static_assert(Tile::kColumns == kSheetColumns && Tile::kAcross == 4, "each warp takes a sheet");

  unsigned tile = blockIdx.x;
  const unsigned split = layout.splits.peel(tile);
  signals.take_member(tile, x, y);
  const index_t first = index_t{tile} * Tile::kRows;
  const Values values{signals.template samples<T>(x, first), layout};
  values.template stage<Tile::kThreads>(signals.past, signals.future);

  steps += split_starts[split];
  const unsigned step_count = split_starts[split + 1] - split_starts[split];
  const NestLoader<T, Tile, Values, kDepth, kMaxMmaSteps> loader{values, coefficients, sheets,
                                                                 lasts,  steps,        step_count};
  T totals[2 * Tile::kDown] = {};
  gemm_each_step<MmaPolicy, kStages>(
      loader, [&](const Accumulators<T, Tile>& sums, unsigned step, int stage) {
        fold(totals, sums, values, loader.sheet(stage), steps[step].depth);
      });

  // The members of a quad each hold a part of the same rows.
  T* const parts = shared_memory<T>();
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 2 * Tile::kDown; ++i) {
    parts[(Tile::warp_row() + quad() + 8 * i) * 4 + quad_member()] = totals[i];
  }
  __syncthreads();
  y += split * layout.split_stride;
  for (int row = threadIdx.x; row < Tile::kRows && first + row < signals.m; row += Tile::kThreads) {
    const T* const part = parts + 4 * row;
    y[(first + row) * signals.y_stride] = convert<Y>((part[0] + part[1]) + (part[2] + part[3]));
  }
}

}  // namespace cuconv
