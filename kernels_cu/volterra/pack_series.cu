// Symmetrises dense kernels into the coefficients that a series' kernel reads.
//
// Mapping  One thread per coefficient.
// Cost     One scattered read of the kernels' elements within the band.
// Needs    For term_sum.cu, kDepth + 2 `factors` for each coefficient. For nested_gemm.cu, with
//          kNested, the last factors of each k-step and the sheet that it belongs to.
#include "common/gemm/tile.cuh"
#include "volterra/nest.cuh"
#include "volterra/symmetrise.cuh"

namespace cuconv {

constexpr int kPackThreads = kSheetColumns * kMmaStepWords;

template <typename T, int kDepth, bool kNested>
__global__ __launch_bounds__(kPackThreads) void pack_series(
    const char* k0, const char* k1, const char* k2, const char* k3, const char* k4, const char* k5,
    const char* k6, const char* k7, const char* k8, T* __restrict__ packed,
    const Factor* __restrict__ factors, const Sheet<kDepth>* __restrict__ sheets,
    const int* __restrict__ sheet_of_k_step, const __grid_constant__ DenseKernels kernels,
    index_t count) {
  constexpr int kCount = kDepth + 2;
  const index_t slot = index_t{blockIdx.x} * kPackThreads + threadIdx.x;
  if (slot >= count) {
    return;
  }
  Factor term[kCount];  // The tables hold the largest first.
  if constexpr (kNested) {
    const Sheet<kDepth>& sheet = sheets[sheet_of_k_step[blockIdx.x]];
    const int column = threadIdx.x / kMmaStepWords;
    term[0] = sheet.inner[column];
#pragma unroll
    for (int level = 0; level < kDepth; ++level) {
      term[kDepth - level] = sheet.outer[bundle_of(column)][level];
    }
    term[kCount - 1] = factors[index_t{blockIdx.x} * kMmaStepWords + threadIdx.x % kMmaStepWords];
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      term[kCount - 1 - i] = factors[slot * kCount + i];
    }
  }
  packed[slot] = symmetrised<T>(term, {k0, k1, k2, k3, k4, k5, k6, k7, k8}, kernels);
}

}  // namespace cuconv
