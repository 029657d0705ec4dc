// The sum of weight_gradient.cu on Hopper, from channels-last operands in 16 bits.
//
// Mapping  One block per tile and split, with a ring of steps in shared memory. A *box* is one tap
//          and one chunk of channels at each of a step's positions. The lanes of one warp have the
//          TMA load a box each, by im2col maps. Two warpgroups multiply the boxes as they lie,
//          which is transposed, and take turns at runs of 64 rows.
// Cost     Each tap reads x again, from the L2 cache.
// Needs    sm_90a; rows that count each tap's channels in whole boxes. Floats come as two
//          parts from repack.cu. If those do not fit their `scale`, the partial sums are zeros.
#include "common/dependent_launch.cuh"
#include "common/gemm/wgrad_gemm.cuh"
#include "common/product_group.cuh"
#include "common/ring.cuh"
#include "layers/pipeline/scale.cuh"

namespace cuconv {

constexpr int kStepPositions = 64;
constexpr int kMmaStepPositions = 16;
constexpr int kLoadingRegisters = 40;
constexpr int kSummingRegisters = 232;

// cuconv/_layers/algorithms/gradient_im2col.py fills these structs.
struct Im2colAxis {
  Divisor taps;
  int step;
  int dilation;
  int origin;
};

// x, or g as the case of one tap.
template <int kRank>
struct Im2colOperand {
  Im2colAxis axes[kRank];
  Divisor chunks;
  int group_channels;  // The groups lie this far apart among the map's channels.
};

template <int kRank>
struct Im2colJob {
  Im2colOperand<kRank> operands[2];
  Divisor positions[kRank];
  RingLayout ring;
};

// A slot holds the boxes of the tile's rows and then those of its columns, and all that once more
// for any low parts.
template <int kBytesARow, int kDown, int kAcross, int kParts>
struct Slot {
  using Tile = GemmTile<8, 1, kDown, kAcross>;
  static constexpr int kRowBytes = kBytesARow;
  static constexpr int kChannels = kRowBytes / 2;
  static constexpr int kBoxBytes = kStepPositions * kRowBytes;
  static constexpr int kRowBoxes = Tile::kRows / kChannels;
  static constexpr int kPartBoxes = kRowBoxes + Tile::kColumns / kChannels;
  static constexpr int kBoxes = kParts * kPartBoxes;
  static_assert(Tile::kColumns % kChannels == 0 && kBoxes <= kWarp, "each lane loads a whole box");

  // Starts the products of one part of the rows from `row` on with one part of all columns.
  template <typename E>
  __device__ __forceinline__ static void start(float (&sums)[kAcross][4], unsigned slot,
                                               unsigned row, int left_part, int right_part,
                                               bool adding = true) {
    const auto boxes = [&](int part, unsigned first) {
      return describe_terms<kRowBytes>(slot + (part * kPartBoxes + first) * kBoxBytes, kBoxBytes);
    };
    const MatrixDescriptor left = boxes(left_part, row / kChannels);
    const MatrixDescriptor right = boxes(right_part, kRowBoxes);
#pragma unroll
    for (int byte = 0; byte < kBoxBytes; byte += kMmaStepPositions * kRowBytes) {
      start_product<E, true, true>(sums, advanced(left, byte), advanced(right, byte),
                                   adding || byte > 0);
    }
  }
};

// Past the last tap the boxes begin anew, and their rows are dropped.
template <typename Slot, int kRank>
__device__ __forceinline__ void load_steps(Ring<Slot::kBoxes> ring, const TensorMap& x,
                                           const TensorMap& g, const Im2colJob<kRank>& job,
                                           const SplitKBlock<typename Slot::Tile>& block) {
  const int part = lane() / Slot::kPartBoxes, own = lane() % Slot::kPartBoxes;
  const bool of_g = own >= Slot::kRowBoxes;
  const Im2colOperand<kRank>& operand = job.operands[of_g];
  unsigned box = of_g ? block.first_column / Slot::kChannels + own - Slot::kRowBoxes
                      : block.first_row / Slot::kChannels + own;
  Pixel<kRank> first;
  const int row = operand.chunks.peel(box) * (Slot::kBoxes / Slot::kPartBoxes) + part;
  first.channel = block.item * operand.group_channels + row * Slot::kChannels;
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    first.tap[a] = operand.axes[a].taps.peel(box) * operand.axes[a].dilation;
  }
#pragma unroll 1
  for (unsigned step = 0; step < block.steps; ++step) {
    unsigned position = (block.first_step + step) * kStepPositions;
#pragma unroll
    for (int a = kRank - 1; a >= 0; --a) {
      first.at[a] = operand.axes[a].origin + job.positions[a].peel(position) * operand.axes[a].step;
    }
    first.image = position;
    ring.push_by_lanes(
        [&](unsigned target, unsigned barrier) { load_box(target, of_g ? g : x, first, barrier); });
  }
}

// One step is always under way while the next is started.
template <typename E, typename Slot, typename Sums, int kDown>
__device__ __forceinline__ void add_whole_steps(Sums (&sums)[kDown], Ring<Slot::kBoxes> ring,
                                                unsigned row, unsigned steps) {
  unsigned held = 0;
  // If the loop might not run, the assembler would serialise the products.
#pragma unroll 1
  do {
    const unsigned slot = ring.front();
    open_product_group();
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
      Slot::template start<E>(sums[down].fragments[0], slot, row + down * 2 * 64, 0, 0);
    }
    close_product_group();
    wait_for_product_groups<1>();
    release(held);
    held = ring.pop();
  } while (--steps);
  wait_for_product_groups<0>();
#pragma unroll
  for (Sums& each : sums) {
    hold_back(each.fragments[0]);
  }
}

template <typename E, typename Slot, int kAcross>
__device__ __forceinline__ void add_split_steps(float (&sums)[kAcross][4], Ring<Slot::kBoxes> ring,
                                                unsigned row, unsigned steps, float factor) {
  float products[kAcross][4] = {};
  CrossProducts<kAcross, true, E> cross;
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step) {
    const unsigned slot = ring.front();
    const auto start_main = [&](float (&target)[kAcross][4]) {
      Slot::template start<E>(target, slot, row, 0, 0, false);
    };
    const auto start_cross = [&](float (&target)[kAcross][4], bool adding) {
      Slot::template start<E>(target, slot, row, 1, 0, adding);
      Slot::template start<E>(target, slot, row, 0, 1);
    };
    cross.add_step(sums, products, start_main, start_cross, [&] { release(ring.pop()); });
  }
  cross.finish(sums);
#pragma unroll
  for (int i = 0; i < 4 * kAcross; ++i) {
    sums[i / 4][i % 4] *= factor;
  }
}

template <typename E, int kParts, int kRank, int kRowBytes, int kDown, int kAcross>
__global__ __launch_bounds__(3 * kWarpgroupThreads, 1) void im2col_gradient(
    const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap g,
    float* __restrict__ partials, const pipeline::Scale* scale,
    const __grid_constant__ WgradGemm sum, const __grid_constant__ Im2colJob<kRank> job) {
  static_assert(kParts == 1 || kDown == 1, "split floats take three sets of registers");
  using Own = Slot<kRowBytes, kDown, kAcross, kParts>;
  using Layer = GemmTile<8, 1, 1, kAcross>;  // The block's tile is kDown of these.
  const Ring<Own::kBoxes> ring(job.ring, shared_address(shared_memory<char>()));
  if (threadIdx.x == 2 * kWarpgroupThreads) {
    prefetch_map(x);
    prefetch_map(g);
  }
  ring.init(1, 2 * kWarpgroupThreads / kWarp);
  wait_for_earlier_kernels();
  __syncthreads();
  SplitKBlock<typename Own::Tile> block(sum);
  if (kParts == 2 && scale && !scale->fits) {
    block.steps = 0;
  }

  // After a shuffle the compiler knows that a warp agrees, and can use its uniform registers.
  const unsigned role = shuffle(warp(), 0);
  if (role >= 8) {
    give_up_registers<kLoadingRegisters>();
    if (role == 8) {
      load_steps<Own>(ring, x, g, job, block);
    }
    return;
  }
  take_registers<kSummingRegisters>();
  Accumulators<float, Layer> sums[kDown];
  const unsigned row = role / 4 * 64, steps = shuffle(block.steps, 0);
  if constexpr (kParts == 1) {
    add_whole_steps<E, Own>(sums, ring, row, steps);
  } else {
    add_split_steps<E, Own>(sums[0].fragments[0], ring, row, steps, scale ? scale->inverse : 1);
  }
#pragma unroll
  for (const auto& each : sums) {
    block.store_transposed(partials, each, sum);
    block.first_row += Layer::kRows;
  }
}

}  // namespace cuconv
