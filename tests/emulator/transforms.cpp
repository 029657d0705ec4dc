// The transforms of common/dft.cuh. Built with each kernel, they would take most of its time.
#include "common/dft.cuh"

namespace cuconv {

// These have no hooks, so their operands must be in registers, where the hooks allow any access.
template <int kSize, bool kInverse, bool kTwiddled, typename R>
__attribute__((flatten)) void dft(Complex<R>* points, int angle, const Complex<R>* powers) {
  emulator::check_registers(points);
  emulator::check_registers(kTwiddled ? powers : points);
  unchecked_dft<kSize, kInverse, kTwiddled>(points, angle, powers);
}

#define INSTANTIATE(kSize, R)                                                  \
  template void dft<kSize, false, false>(Complex<R>*, int, const Complex<R>*); \
  template void dft<kSize, false, true>(Complex<R>*, int, const Complex<R>*);  \
  template void dft<kSize, true, false>(Complex<R>*, int, const Complex<R>*);  \
  template void dft<kSize, true, true>(Complex<R>*, int, const Complex<R>*);
#define INSTANTIATE_SIZES(R) \
  INSTANTIATE(2, R) INSTANTIATE(4, R) INSTANTIATE(8, R) INSTANTIATE(16, R)

INSTANTIATE_SIZES(float)
INSTANTIATE_SIZES(double)

}  // namespace cuconv
