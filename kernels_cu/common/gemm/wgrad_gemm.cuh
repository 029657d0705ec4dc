// GEMMs with a small result and a long sum, as the gradient of any weights is:
//
//   result[item][row][column] = sum_term left[item][row][term] * right[item][column][term].
//
// Split-K cuts the terms into *splits*, so that the GPU is full. Each block adds one split of one
// tile into  partials[split][item][row][column],  which has whole tiles. reduce_partials.cu then
// adds the splits in a fixed order, so the result has the same bits on every run.
#pragma once

#include "common/divisor.cuh"
#include "common/gemm/main_loop.cuh"
#include "common/gemm/stager.cuh"

namespace cuconv {

// cuconv/_primitives/wgrad_gemm.py fills this.
struct WgradGemm {
  Divisor row_tiles;
  Divisor column_tiles;
  Divisor items;
  unsigned steps;
  unsigned split_steps;
};

// What this block adds. Blocks with the same terms are neighbours, and so find them in the cache.
template <typename Tile>
struct SplitKBlock {
  unsigned first_row;
  unsigned first_column;
  unsigned item;
  unsigned index;
  unsigned first_step;
  unsigned steps;

  __device__ explicit SplitKBlock(const WgradGemm& sum) : index(blockIdx.x) {
    first_row = sum.row_tiles.peel(index) * Tile::kRows;
    first_column = sum.column_tiles.peel(index) * Tile::kColumns;
    item = sum.items.peel(index);
    first_step = index * sum.split_steps;
    steps = lesser(sum.split_steps, sum.steps - first_step);
  }

  // This split's matrix among the partials.
  template <typename T>
  __device__ T* matrix(T* partials, const WgradGemm& sum) const {
    const index_t tiles = index_t{sum.row_tiles.value} * sum.column_tiles.value;
    return partials +
           (index_t{index} * sum.items.value + item) * tiles * Tile::kRows * Tile::kColumns;
  }

  // `Part` is the block's tile, or its rows from `first_row` on.
  template <typename T, typename Part>
  __device__ void store(T* partials, const Accumulators<T, Part>& accumulators,
                        const WgradGemm& sum) const {
    constexpr int kRun = lesser(2, kVectorLength<T>);
    const index_t pitch = sum.column_tiles.value * Tile::kColumns;
    T* const first = matrix(partials, sum) + (first_row + Part::warp_row() + quad()) * pitch +
                     first_column + Part::warp_column() + 2 * quad_member();
#pragma unroll
    for (int i = 0; i < accumulators.kRows; ++i) {
#pragma unroll
      for (int j = 0; j < accumulators.kColumns; j += kRun) {
        Vector<T, kRun> run;
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          run.items[k] = accumulators.at(i, j + k);
        }
        store_whole(reinterpret_cast<decltype(run)*>(first + 8 * i * pitch + j / 2 * 8 + j % 2),
                    run);
      }
    }
  }

  // The same into  partials[split][item][column][row],  for a result whose rows lie together.
  template <typename T, typename Part>
  __device__ void store_transposed(T* partials, const Accumulators<T, Part>& accumulators,
                                   const WgradGemm& sum) const {
    const index_t pitch = sum.row_tiles.value * Tile::kRows;
    T* const first = matrix(partials, sum) + first_row + Part::warp_row() + quad() +
                     (first_column + Part::warp_column() + 2 * quad_member()) * pitch;
#pragma unroll
    for (int j = 0; j < accumulators.kColumns; ++j) {
#pragma unroll
      for (int i = 0; i < accumulators.kRows; ++i) {
        store_whole(first + (j / 2 * 8 + j % 2) * pitch + 8 * i, accumulators.at(i, j));
      }
    }
  }
};

// A loader whose stages, from the start of shared memory, each hold two panels. It calls
// `fill(step, left, right)` with their addresses.
template <typename MmaPolicy, typename Left, typename Right, typename Fill>
struct PanelLoader {
  using Tile = typename MmaPolicy::Tile;
  static_assert(Left::kRows == Tile::kRows && Right::kRows == Tile::kColumns &&
                    Left::kDepth == Right::kDepth,
                "the panels hold one step of the tile");

  const Fill& fill;
  unsigned step_count;

  __device__ unsigned steps() const {
    return step_count;
  }

  __device__ static constexpr int mma_steps(unsigned) {
    return Left::kDepth / PanelReader<Left>::kMmaStepTerms;
  }

  __device__ void fetch(unsigned step, int stage) const {
    fill(step, origin(stage), origin(stage) + Left::kBytes);
  }

  __device__ static auto rows(int stage) {
    return PanelRows<Left, Tile>(origin(stage));
  }

  __device__ static auto columns(int stage) {
    return PanelColumns<Right, Tile, MmaPolicy::kTf32>(origin(stage) + Left::kBytes);
  }

  __device__ static unsigned origin(int stage) {
    return shared_address(shared_memory<char>()) + stage * (Left::kBytes + Right::kBytes);
  }
};

// Adds so many steps, at least one, to what `policy` holds.
template <typename Left, typename Right, int kStages, typename MmaPolicy, typename Fill>
__device__ __forceinline__ void add_panels(MmaPolicy& policy, unsigned steps, const Fill& fill) {
  const PanelLoader<MmaPolicy, Left, Right, Fill> loader{fill, steps};
  run_stages<kStages>(loader, [&](unsigned, int stage, int mma_steps) {
    multiply_mma_steps(policy, loader, stage, 0, mma_steps);
  });
}

// The shared memory that follows the stages.
template <typename Left, typename Right, int kStages>
__device__ inline unsigned char* after_panels() {
  return shared_memory<unsigned char>() + kStages * (Left::kBytes + Right::kBytes);
}

}  // namespace cuconv
