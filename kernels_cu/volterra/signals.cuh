// What every Volterra kernel is told about its signals, and how it names a factor of a term.
//
// Output i of a signal is the series at time `first + i`, with x = 0 outside [0, n).
// cuconv/_volterra/problem.py fills these structs field for field. Strides count elements.
#pragma once

#include "common/boundary.cuh"
#include "common/divisor.cuh"
#include "common/vector.cuh"

namespace cuconv {

// A factor is a function of the sample `lag` steps back. cuconv/_volterra/series.py makes the
// codes.
struct Factor {
  enum Kind { kOne, kMagnitude, kConjugate, kSample };
  static constexpr int kKinds = 4;
  static constexpr int kLagBits = 29;
  static constexpr int kZeroLag = 1 << (kLagBits - 1);
  // Pads a table. It has the value one, and any term that has it has a zero coefficient.
  static constexpr int kFiller = kZeroLag + 1;

  int code;

  __device__ Kind kind() const {
    return static_cast<Kind>(code >> kLagBits);
  }

  __device__ int lag() const {
    return (code & ((1 << kLagBits) - 1)) - kZeroLag;
  }
};

template <typename T>
__device__ inline T factor_value(Factor::Kind kind, T sample) {
  if (kind == Factor::kOne) {
    return convert<T>(1.0f);
  }
  if (kind == Factor::kMagnitude) {
    return convert<T>(magnitude(sample));
  }
  return conjugate_if(kind == Factor::kConjugate, sample);
}

// One signal, read as S from global memory. Index 0 is at time `now`.
template <typename S, typename X>
struct Samples {
  const X* x;
  index_t n;
  index_t stride;
  index_t now;

  __device__ S at_if(index_t index, bool wanted) const {
    index_t time = now + index;
    const X* const sample = add_bytes(x, time * (stride * index_t{sizeof(X)}));
    return convert<S>(load_or_zero(sample, find_source<Boundary::kZero>(time, n) && wanted));
  }

  __device__ S operator[](index_t index) const {
    return at_if(index, true);
  }
};

struct MemberAxis {
  index_t x_stride;
  index_t y_stride;
  Divisor extent;
};

template <int kRank>
struct Signals {
  MemberAxis batch[kRank];
  index_t n;
  index_t m;  // Each signal has n samples and m outputs.
  index_t first;
  index_t x_stride;
  index_t y_stride;
  int past;  // This is the largest lag.
  int future;

  // Moves x and y to the member of the batch that `index` names, and leaves the rest of it.
  template <typename X, typename Y>
  __device__ void take_member(unsigned& index, X*& x, Y*& y) const {
#pragma unroll
    for (const MemberAxis& axis : batch) {
      const unsigned position = axis.extent.peel(index);
      x += position * axis.x_stride;
      y += position * axis.y_stride;
    }
  }

  template <typename S, typename X>
  __device__ Samples<S, X> samples(const X* x, index_t output) const {
    return {x, n, x_stride, first + output};
  }
};

}  // namespace cuconv
