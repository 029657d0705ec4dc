// A series as a nested sum whose innermost level is a GEMM against the lag matrix:
//
//   y[n] = sum_bundles (outer factors) * sum_columns (inner factor) * sum_k c[k][column] * f_k[n].
//
// A column is all of a term but its last factor f_k. A bundle is four columns that differ only in
// their inner factor, and one thread holds its sums. A step multiplies the columns of one sheet by
// the run of last factors that any of them has, so a symmetric kernel's zeros are mostly skipped.
//
// cuconv/_volterra/nest.py makes these tables.
#pragma once

#include "volterra/signals.cuh"

namespace cuconv {

constexpr int kSheetColumns = 32;
constexpr int kBundleColumns = 4;

// Column 16h + 8f + 2m + e belongs to bundle 4h + m, which is how fragments lie in a quad.
__device__ constexpr int bundle_of(int column) {
  return column / 16 * 4 + column % 8 / 2;
}

template <int kDepth>
struct Sheet {
  Factor inner[kSheetColumns];
  // Ones pad a bundle that has fewer factors.
  Factor outer[kSheetColumns / kBundleColumns][kDepth];
};

struct Step {
  int first_mma_step;
  int mma_steps;
  int sheet;
  int depth;  // The most outer factors of any bundle.
};

}  // namespace cuconv
