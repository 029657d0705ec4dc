// Finds a cloud's box, gives each row its key, and enters it in a hash table from keys to rows. If
// there are `candidates`, it also lists the distinct sites that `reaching` reaches, in no order.
//
// Mapping  Three stages (common/tasks.cuh): the bounds, and clearing the tables; the boxes; and a
//          thread for each row and for each of its candidates.
// Cost     About one compare-and-swap for each. Slots depend on timing, but no answer does.
// Needs    `scratch` has room for the table of rows, that of reached sites, and their list. Each
//          table has more slots than entries, and at least 2^10. One of rows holds its row + 1.
//          Shared memory for each warp's bounds.
#include "common/vector.cuh"
#include "common/warp.cuh"
#include "sparse/reach.cuh"

namespace cuconv {

constexpr int kBoundedRows = 4 * kItemThreads;  // One task takes the bounds of this many rows.
constexpr int kClearedBytes = 1 << 15;
constexpr Key kSignBit = Key{1} << 63;

// The caller's coordinates. Strides count elements.
struct CloudLayout {
  index_t row_stride;
  index_t column_stride;
  index_t batch_stride;
  index_t has_batch;
};

template <typename C, typename B, int kAxes>
struct Cloud {
  const C* coords;
  const B* batch;
  const CloudLayout& layout;
  index_t rows;

  __device__ void read(index_t (&site)[kAxes], index_t row) const {
    site[0] = layout.has_batch ? batch[row * layout.batch_stride] : 0;
#pragma unroll
    for (int axis = 1; axis < kAxes; ++axis) {
      site[axis] = coords[row * layout.row_stride + (axis - 1) * layout.column_stride];
    }
  }

  __device__ Key key_of(index_t row, const Box& box) const {
    index_t site[kAxes];
    read(site, row);
    return box.key_of(site);
  }

  __device__ void widen_bounds(Report& report, index_t first_row) const {
    Key least[kAxes] = {};
    Key greatest[kAxes] = {};
#pragma unroll
    for (int row = 0; row < kBoundedRows; row += kItemThreads) {
      index_t site[kAxes];
      read(site, lesser(first_row + row + threadIdx.x, rows - 1));
#pragma unroll
      for (int axis = 0; axis < kAxes; ++axis) {
        least[axis] = greater(least[axis], ~(site[axis] + kSignBit));
        greatest[axis] = greater(greatest[axis], site[axis] + kSignBit);
      }
    }
    // Atomics on one line of the cache take turns, so the block offers each bound only once.
    Key* const of_warps = shared_memory<Key>();
#pragma unroll
    for (int i = 0; i < 2 * kAxes; ++i) {
      const Key own = i < kAxes ? least[i % kAxes] : greatest[i % kAxes];
      const Key bound = across_warp(own, [](Key a, Key b) { return greater(a, b); });
      if (lane() == 0) {
        of_warps[warp() * 2 * kAxes + i] = bound;
      }
    }
    __syncthreads();
    if (const int i = threadIdx.x; i < 2 * kAxes) {
      Key bound = 0;
      for (int other = 0; other < kItemThreads / kWarp; ++other) {
        bound = greater(bound, of_warps[other * 2 * kAxes + i]);
      }
      atomicMax(i < kAxes ? report.least + i : report.greatest + (i - kAxes), bound);
    }
  }

  __device__ void enter(index_t row, Key key, int* table, Slots slots, Report& report) const {
    const int entry = row + 1;
    for (index_t slot = slots.first(key);; slot = slots.after(slot)) {
      const int other = atomicCAS(table + slot, 0, entry);
      if (other == 0) {
        return;
      }
      // The other row's key may not have been written yet, so it is worked out again.
      if (key_of(other - 1, report.boxes[0]) == key) {
        atomicMax(table + slot, entry);
        report.has_duplicates = 1;
        return;
      }
    }
  }
};

// As `Box.around` and `Bounds.reached` of cuconv/_sparse/grid.py.
__device__ inline void make_boxes(Report& report, int a, index_t gap, const TapAxis& reaching) {
  const auto span = [a](Box& box, Key least, Key greatest) {
    box.low[a] = least;
    box.extent[a] = greater<Key>(greatest - least + 1, 1);
  };
  const Key least = ~report.least[a] - kSignBit;
  const Key greatest = report.greatest[a] - kSignBit;
  span(report.boxes[0], least, greatest + gap);
  span(report.boxes[1],
       floor_divide(least - reaching.first - reaching.span - 1, reaching.stride) + 1,
       floor_divide(greatest - reaching.first, reaching.stride));
}

template <typename C, typename B, int kAxes>
__global__ __launch_bounds__(kItemThreads) void index_sites(
    const C* __restrict__ coords, const B* __restrict__ batch, Key* keys, int* scratch,
    Report* report, const index_t rows, const index_t row_bits, const index_t reached_bits,
    const index_t candidates, const __grid_constant__ CloudLayout layout,
    const __grid_constant__ Window<kAxes> window, const __grid_constant__ Window<kAxes> reaching) {
  const Cloud<C, B, kAxes> cloud{coords, batch, layout, rows};
  Key* const reached_table = reinterpret_cast<Key*>(scratch + (index_t{1} << row_bits));
  Key* const list = reached_table + (candidates ? index_t{1} << reached_bits : 0);
  const index_t table_bytes = reinterpret_cast<char*>(list) - reinterpret_cast<char*>(scratch);
  Tasks tasks(report->indexing);

  const unsigned bounding = tasks_for(rows, kBoundedRows);
  tasks.stage(bounding + tasks_for(table_bytes, kClearedBytes), [&](unsigned task) {
    if (task < bounding) {
      return cloud.widen_bounds(*report, index_t{task} * kBoundedRows);
    }
    using Vector16 = Vector<unsigned, 4>;
    const index_t first = index_t{task - bounding} * kClearedBytes;
    const index_t last = lesser(first + kClearedBytes, table_bytes);
    for (index_t at = first + threadIdx.x * sizeof(Vector16); at < last;
         at += kItemThreads * sizeof(Vector16)) {
      *reinterpret_cast<Vector16*>(add_bytes(scratch, at)) = {};
    }
  });

  tasks.stage(1, [&](unsigned) {
    if (threadIdx.x < kAxes) {
      make_boxes(*report, threadIdx.x, window.axes[threadIdx.x].span, reaching.axes[threadIdx.x]);
    }
  });

  tasks.stage(tasks_for(rows * (1 + candidates), kItemThreads), [&](unsigned task) {
    const index_t item = index_t{task} * kItemThreads + threadIdx.x;
    if (item < rows) {
      keys[item] = cloud.key_of(item, report->boxes[0]);
      cloud.enter(item, keys[item], scratch, Slots{row_bits}, *report);
    } else if (item < rows * (1 + candidates)) {
      index_t site[kAxes];
      cloud.read(site, (item - rows) / candidates);
      if (reach(site, (item - rows) % candidates, reaching)) {
        const Key key = report->boxes[1].key_of(site);
        list_once(key, reached_table, Slots{reached_bits}, list, report->reached);
      }
    }
  });
}

}  // namespace cuconv
