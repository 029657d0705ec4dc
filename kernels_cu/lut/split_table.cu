// Copies the caller's table into planes (numbers.cuh), with rows and columns in the order of their
// values. Where an operand is a magnitude, its zero gets entries of zero.
//
// Mapping  One thread per entry of a plane.
// Cost     One read of the table.
// Needs    Integers of at most 32 bits.
#include "lut/numbers.cuh"

namespace cuconv {

struct TableAxis {
  index_t stride;
  index_t first_code;  // The least value has this code. The rest follow, modulo the side.
  index_t by_magnitude;
};

struct Splitting {
  TableAxis axes[2];
  index_t side;
};

template <typename E>
__global__ __launch_bounds__(kItemThreads) void split_table(const E* __restrict__ table,
                                                            unsigned short* __restrict__ planes,
                                                            const Splitting splitting) {
  static_assert(kItemThreads == kTableSide, "a block fills a row");
  const unsigned indices[2] = {blockIdx.x, threadIdx.x};
  bool present = true;
#pragma unroll
  for (int a = 0; a < 2; ++a) {
    const TableAxis& axis = splitting.axes[a];
    present &= indices[a] < splitting.side && (indices[a] > 0 || !axis.by_magnitude);
    table = add_bytes(table, ((indices[a] + axis.first_code) & (splitting.side - 1)) * axis.stride);
  }
  const unsigned entry = load_or_zero(table, present);
  planes[item_index()] = entry;
  if constexpr (sizeof(E) == 4) {
    planes[kPlaneEntries + item_index()] = entry >> 16;
  }
}

}  // namespace cuconv
