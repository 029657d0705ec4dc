// Finds the results of a segment whose windows hold certain samples.
//
// Samples and results are both given as masks of a thread's samples (segment.cuh). A result lies
// where the last sample of its window does. All threads of a block make every call together.
#pragma once

#include "signal/segment.cuh"

namespace cuconv {

template <typename ThreadSegment>
class Windows {
 public:
  static constexpr int kRank = ThreadSegment::kRank;

  __device__ explicit Windows(const ThreadSegment& segment) : segment(segment), fft(segment.fft) {}

  // A quick test that every window of the block holds a sample that reaches a level, and that no
  // thread vetoes. It may miss that they do. Seven neighbouring samples always include an aligned
  // run of four, so it passes if each such run has one. Under a long filter some runs suffice.
  __device__ __forceinline__ bool surely_all_hold(const typename ThreadSegment::Points& points,
                                                  Level level, unsigned present,
                                                  bool vetoes) const {
    constexpr int kRun = 4;
    const int step = segment.cutting.test_step;
    unsigned marks = segment.template at_least<0, 4>(points, level);
    if (step < 4) {
      marks &= segment.template at_least<2, 4>(points, level);
    }
    if (step < 2) {
      marks &= segment.template at_least<1, 2>(points, level);
    }
    marks |= segment.cutting.skips_padding ? ThreadSegment::kAllHeld & ~present : 0;
    const unsigned runs = fft.template or_of_run<kRun>(marks);
    return !fft.any(vetoes || step == 0 || runs != ThreadSegment::kAllHeld);
  }

  // The mask of the `sought` results whose window holds a marked sample.
  __device__ unsigned holding(unsigned marks, unsigned sought) const {
    int word = 0;
    int stride = 1;
#pragma unroll
    for (int a = kRank - 1; a >= 0; stride <<= segment.cutting.span_bits[a--]) {
      // Each round adds the marks of the samples `step` earlier, which doubles their reach.
#pragma unroll 1
      for (int reach = 1; reach < taps(a); reach *= 2, word ^= 1) {
        *fft.word(fft.member, word) = marks;
        if (!fft.any(sought & ~marks)) {
          return sought;
        }
        marks |= earlier(word, lesser(reach, taps(a) - reach) * stride);
      }
    }
    fft.meet();
    return sought & marks;
  }

  // The marks that the thread group has put in `word`, moved on by `distance` places of the
  // segment.
  __device__ unsigned earlier(int word, int distance) const {
    constexpr unsigned kGroupThreads = ThreadSegment::Fft::kGroupThreads;
    const unsigned rows = (distance - fft.member + kGroupThreads - 1) / kGroupThreads;
    const unsigned long long marks = *fft.word(fft.member - distance + rows * kGroupThreads, word);
    return marks << rows;
  }

  // Calls `visit(tap, distance)` for each tap, with the distance from its sample to the result.
  template <int kAxis = kRank - 1, typename H, typename Visit>
  __device__ void for_each_tap(const H* h, const Visit& visit, int distance = 0,
                               int stride = 1) const {
    if constexpr (kAxis < 0) {
      visit(*h, distance);
    } else {
      const index_t h_stride = segment.geometry.axes[kAxis].h_stride;
#pragma unroll 1
      for (int j = taps(kAxis) - 1; j >= 0; --j, distance += stride) {
        for_each_tap<kAxis - 1>(h + j * h_stride, visit, distance,
                                stride << segment.cutting.span_bits[kAxis]);
      }
    }
  }

 private:
  const ThreadSegment& segment;
  const typename ThreadSegment::Fft& fft;

  __device__ int taps(int axis) const {
    return segment.taps(axis);
  }
};

}  // namespace cuconv
