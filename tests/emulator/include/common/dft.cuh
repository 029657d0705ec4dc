// kernels_cu/common/dft.cuh itself, but its transforms are built once, by transforms.cpp.
#pragma once

#define dft unchecked_dft
#include_next "common/dft.cuh"
#undef dft

namespace cuconv {

template <int kSize, bool kInverse, bool kTwiddled, typename R>
void dft(Complex<R>* points, int angle, const Complex<R>* powers);

}  // namespace cuconv
