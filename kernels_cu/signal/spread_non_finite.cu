// Sets to NaN the outputs that a non-finite sample or tap takes part in, after transforms that took
// such values as zeros and raised a flag.
//
// Mapping  Each block reads the two flags, which is all that clean data cost. If one is up, warps
//          search that operand, and paint the box of outputs that each bad value reaches.
// Cost     A box leaves out what the nearest earlier bad value along each axis reaches too. So an
//          output is painted once in 1-D, and at worst once for each row of taps in N-D.
// Needs    Each operand as the signal of a geometry, whose items are the samples in its window;
//          under Boundary::kZero only those that exist.
#include "common/warp.cuh"
#include "signal/geometry.cuh"
#include "signal/range_flags.cuh"

namespace cuconv {

template <typename T, typename X, int kRank>
class Search {
 public:
  __device__ Search(const X* x, T fill, const Geometry<kRank>& geometry)
      : x(x), fill(fill), geometry(geometry) {}

  // Each warp of the grid takes 32 samples at a time.
  template <int kThreads, typename Y>
  __device__ void paint_all(Y* y) const {
    for (unsigned first = blockIdx.x * kThreads + warp() * kWarp; first < geometry.items;
         first += gridDim.x * kThreads) {
      const unsigned own = first + lane();
      unsigned found = __ballot_sync(kAllLanes, own < geometry.items && is_bad(locate(own)));
      for (; found != 0; found &= found - 1) {
        paint(locate(first + __ffs(found) - 1), y);
      }
    }
  }

 private:
  const X* x;
  T fill;
  const Geometry<kRank>& geometry;

  __device__ index_t first_place(int a) const {
    return geometry.boundary == Boundary::kZero ? greater<index_t>(0, -geometry.axes[a].origin) : 0;
  }

  // Locates a sample. The item's `tile` is the last output that the sample reaches.
  __device__ Item<kRank> locate(unsigned index) const {
    Item<kRank> item = geometry.locate(index);
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      item.tile[a] += first_place(a);
    }
    return item;
  }

  __device__ bool is_bad(const Item<kRank>& item) const {
    return !is_finite(window_sample(x + item.offset.x, geometry, item.tile, fill));
  }

  // How many of the outputs along axis `a` that the sample reaches no earlier one does.
  __device__ index_t own_reach(const Item<kRank>& item, int a) const {
    const index_t earlier = lesser(geometry.axes[a].k - 1, item.tile[a] - first_place(a));
    for (index_t nearest = 1; nearest <= earlier; nearest += kWarp) {
      Item<kRank> other = item;
      other.tile[a] -= nearest + lane();
      if (unsigned found = __ballot_sync(kAllLanes, nearest + lane() <= earlier && is_bad(other))) {
        return nearest + __ffs(found) - 1;
      }
    }
    return geometry.axes[a].k;
  }

  template <typename Y>
  __device__ void paint(const Item<kRank>& item, Y* y) const {
    unsigned sides[kRank];
    unsigned volume = 1;
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      const index_t begin = greater<index_t>(0, item.tile[a] + 1 - own_reach(item, a));
      sides[a] = greater<index_t>(0, lesser(item.tile[a] + 1, geometry.axes[a].m) - begin);
      volume *= sides[a];
      y += begin * geometry.axes[a].y_stride;
    }
    for (unsigned index = lane(); index < volume; index += kWarp) {
      index_t position[kRank];
      unsigned rest = index;
#pragma unroll
      for (int a = kRank - 1; a >= 0; rest /= sides[a--]) {
        position[a] = a > 0 ? rest % sides[a] : rest;
      }
      y[item.offset.y + geometry.output_offset(position)] = convert<Y>(not_a_number<T>());
    }
  }
};

template <typename X, typename H, typename Y, typename T, int kRank, int kThreads>
__global__ __launch_bounds__(kThreads) void spread_non_finite(
    const X* __restrict__ x, const H* __restrict__ h, Y* __restrict__ y,
    const RangeFlags* __restrict__ x_flags, const RangeFlags* __restrict__ h_flags, T fill,
    const __grid_constant__ Geometry<kRank> of_x, const __grid_constant__ Geometry<kRank> of_h) {
  const bool in_x = x_flags->has(RangeFlags::kNonFinite);
  const bool in_h = h_flags->has(RangeFlags::kNonFinite);
  if (in_x) {
    Search<T, X, kRank>(x, fill, of_x).template paint_all<kThreads>(y);
  }
  if (in_h) {
    Search<T, H, kRank>(h, T{}, of_h).template paint_all<kThreads>(y);
  }
}

}  // namespace cuconv
