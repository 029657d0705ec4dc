// A term's coefficient from dense kernels: the sum over the distinct orderings of its lags.
#pragma once

#include "volterra/signals.cuh"

namespace cuconv {

constexpr int kMaxOrder = 8;

// cuconv/_volterra/packing.py fills these. An order with no kernel has the type kAbsent.
struct DenseKernel {
  static constexpr int kAbsent = -1;

  index_t strides[kMaxOrder];  // The strides count bytes.
  int shape[kMaxOrder];
  int type;  // This is the dtype's place in the list of `symmetrised`.
};

struct DenseKernels {
  DenseKernel orders[kMaxOrder + 1];
  int band;
};

template <typename Wide, typename E, typename... Others>
__device__ inline Wide load_as(const char* address, int type) {
  if constexpr (sizeof...(Others) > 0) {
    if (type > 0) {
      return load_as<Wide, Others...>(address, type - 1);
    }
  }
  if constexpr (kIsComplex<E> && !kIsComplex<Wide>) {
    return {};  // A complex kernel makes the sums complex.
  } else {
    return convert<Wide>(*reinterpret_cast<const E*>(address));
  }
}

// The next ordering in dictionary order, if there is one.
__device__ inline bool next_ordering(int* lags, int count) {
  const auto exchange = [&](int a, int b) {
    const int kept = lags[a];
    lags[a] = lags[b];
    lags[b] = kept;
  };
  int pivot = count - 2;
  while (pivot >= 0 && lags[pivot] >= lags[pivot + 1]) {
    --pivot;
  }
  if (pivot < 0) {
    return false;
  }
  int larger = count - 1;
  while (lags[larger] <= lags[pivot]) {
    --larger;
  }
  exchange(pivot, larger);
  for (int low = pivot + 1, high = count - 1; low < high; ++low, --high) {
    exchange(low, high);
  }
  return true;
}

// Zero unless the factors, ones aside, are in ascending order, so that a term counts only once.
template <typename T, int kCount>
__device__ inline T symmetrised(const Factor (&factors)[kCount],
                                const char* const (&arrays)[kMaxOrder + 1],
                                const DenseKernels& kernels) {
  using Wide = Select<kIsComplex<T>, Complex<double>, double>;
  int lags[kCount];
  int order = 0;
  bool counts = true;
#pragma unroll
  for (const Factor factor : factors) {
    counts &= factor.code != Factor::kFiller;
    if (factor.kind() != Factor::kOne) {
      counts &= order == 0 || lags[order - 1] <= factor.lag();
      lags[order++] = factor.lag();
    }
  }
  // A column alone is the term of another column, which has its largest lag as the last factor.
  counts &= order == 0 || (factors[kCount - 1].kind() != Factor::kOne &&
                           lags[order - 1] - lags[0] < kernels.band);
  const DenseKernel& kernel = kernels.orders[order];
  if (!counts || kernel.type == DenseKernel::kAbsent) {
    return {};
  }

  Wide sum = {};
  do {
    const char* address = arrays[order];
    bool inside = true;
    for (int axis = 0; axis < order; ++axis) {
      inside &= lags[axis] < kernel.shape[axis];
      address += lags[axis] * kernel.strides[axis];
    }
    if (inside) {
      sum = sum + load_as<Wide, double, float, Complex<double>, Complex<float>, long long, int,
                          short, signed char, unsigned long long, unsigned, unsigned short,
                          unsigned char, bool, Half, BFloat16>(address, kernel.type);
    }
  } while (next_ordering(lags, order));
  return convert<T>(sum);
}

}  // namespace cuconv
