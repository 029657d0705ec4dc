// Sorts the sites that index_sites.cu has reached.
//
// Mapping  That of common/radix_sort.cuh.
// Cost     Two stages a pass, each mostly latency.
// Needs    An odd number of passes, so that the last ends in `sorted`. `scratch` is as
//          index_sites.cu left it. The list in it is overwritten, and so is the table before that,
//          which holds the counts.
#include "common/radix_sort.cuh"
#include "sparse/sites.cuh"

namespace cuconv {

template <int kThreads>
__global__ __launch_bounds__(kThreads) void sort_sites(int* scratch, Key* sorted, Report* report,
                                                       const index_t row_bits,
                                                       const index_t reached_bits,
                                                       const index_t sites, const index_t parts,
                                                       const index_t passes) {
  static_assert(kThreads == kItemThreads, "those of the sort");
  int* const counts = scratch + (index_t{1} << row_bits);
  Key* const list = reinterpret_cast<Key*>(counts) + (index_t{1} << reached_bits);
  Tasks tasks(report->sorting);
  RadixSort(sites, parts, counts).run(tasks, list, sorted, 0, passes);
}

}  // namespace cuconv
