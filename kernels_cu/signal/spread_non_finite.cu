// Sets to NaN the outputs that a non-finite sample or tap takes part in, after transforms that took
// such values as zeros and raised a flag.
//
// Mapping  Each block reads the two flags, which is all that clean data cost. If one is up,
//          persistent blocks make a bit mask of that operand's bad values, dilate it by the other
//          operand's extent, and store the outputs that it then covers.
// Cost     One read, at most one write, and log8(k) passes over the mask for each axis.
// Needs    Each operand as the signal of a geometry, whose items are the words of its mask. A bit
//          stands for a place in the window. Each row of the mask is so long that a window reaches
//          only padding in the next one. `masks` has room for two, and `progress` is zeros.
#include "common/tasks.cuh"
#include "common/warp.cuh"
#include "signal/geometry.cuh"
#include "signal/range_flags.cuh"

namespace cuconv {

template <typename T, int kRank, int kThreads>
class Mask {
 public:
  __device__ Mask(const Geometry<kRank>& geometry, unsigned* words, Tasks<true>& tasks)
      : geometry(geometry), tasks(tasks), words(words), spare(words + geometry.items) {}

  template <typename X, typename Y>
  __device__ void spread(const X* x, T fill, Y* y) {
    for_each_word([&](unsigned index) { mark(x, fill, index); });
    index_t word_step = geometry.interleaved.value;
#pragma unroll
    for (int a = kRank - 1; a >= 0; word_step *= geometry.tiles[a--].value) {
      for (index_t reach = 1; reach < geometry.axes[a].k; reach *= kCopies) {
        for_each_word([&](unsigned index) { dilate(a, reach, word_step, index); });
        unsigned* const dilated = spare;
        spare = words;
        words = dilated;
      }
    }
    for_each_word([&](unsigned index) { store(y, index); });
  }

 private:
  static constexpr int kCopies = 8;

  const Geometry<kRank>& geometry;
  Tasks<true>& tasks;
  unsigned* words;
  unsigned* spare;

  // One stage. All lanes of a warp make each call, so some may be past the last word.
  template <typename Visit>
  __device__ void for_each_word(const Visit& visit) {
    tasks.stage(gridDim.x, [&](unsigned task) {
      // Warps of different blocks take turns, which spreads a small mask over all the SMs.
      for (unsigned first = (warp() * gridDim.x + task) * kWarp; first < geometry.items;
           first += gridDim.x * kThreads) {
        visit(first + lane());
      }
    });
  }

  // Locates this lane's bit of a word.
  __device__ Item<kRank> locate(unsigned index) const {
    Item<kRank> item = geometry.locate(lesser(index, geometry.items - 1));
    item.tile[kRank - 1] = item.tile[kRank - 1] * kWarp + lane();
    return item;
  }

  // The warp reads the samples of each of its words together.
  template <typename X>
  __device__ void mark(const X* x, T fill, unsigned index) {
    unsigned own = 0;
#pragma unroll 4
    for (unsigned owner = 0; owner < kWarp; ++owner) {
      const Item<kRank> item = locate(index - lane() + owner);
      const T sample = window_sample(x + item.offset.x, geometry, item.tile, fill);
      const unsigned word = __ballot_sync(kAllLanes, !is_finite(sample));
      own = owner == lane() ? word : own;
    }
    if (index < geometry.items) {
      words[index] = own;
    }
  }

  __device__ unsigned word_at(index_t index) const {
    return index < geometry.items ? words[index] : 0;
  }

  // Each bit stands for the `reach` places from its own on, and then for kCopies times as many.
  __device__ void dilate(int a, index_t reach, index_t word_step, unsigned index) {
    unsigned word = 0;
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
      const index_t distance = lesser(copy * reach, geometry.axes[a].k - reach);
      if (a < kRank - 1) {
        word |= word_at(index + distance * word_step);
      } else {
        const index_t first = index + distance / kWarp * word_step;
        word |= __funnelshift_r(word_at(first), word_at(first + word_step), distance % kWarp);
      }
    }
    if (index < geometry.items) {
      spare[index] = word;
    }
  }

  template <typename Y>
  __device__ void store(Y* y, unsigned index) const {
    const unsigned own = word_at(index);
    for (unsigned left = __ballot_sync(kAllLanes, own != 0); left != 0; left &= left - 1) {
      const int owner = __ffs(left) - 1;
      const Item<kRank> item = locate(index - lane() + owner);
      bool is_spoilt = shuffle(own, owner) >> lane() & 1;
#pragma unroll
      for (int a = 0; a < kRank; ++a) {
        is_spoilt &= item.tile[a] < geometry.axes[a].m;
      }
      if (is_spoilt) {
        y[item.offset.y + geometry.output_offset(item.tile)] = convert<Y>(not_a_number<T>());
      }
    }
  }
};

template <typename X, typename H, typename Y, typename T, int kRank, int kThreads>
__global__ __launch_bounds__(kThreads) void spread_non_finite(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y, const RangeFlags* x_flags,
    const RangeFlags* h_flags, Progress* progress, unsigned* masks, T fill,
    const __grid_constant__ Geometry<kRank> of_x, const __grid_constant__ Geometry<kRank> of_h) {
  const bool in_x = x_flags->has(RangeFlags::kNonFinite);
  const bool in_h = h_flags->has(RangeFlags::kNonFinite);
  if (!in_x && !in_h) {
    return;
  }
  Tasks<true> tasks(*progress);
  if (in_x) {
    Mask<T, kRank, kThreads>(of_x, masks, tasks).spread(x, fill, y);
  }
  if (in_h) {
    Mask<T, kRank, kThreads>(of_h, masks, tasks).spread(h, T{}, y);
  }
}

}  // namespace cuconv
