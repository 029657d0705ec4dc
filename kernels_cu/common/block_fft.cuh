// FFTs of 256 to 16,384 points that never leave the multiprocessor.
//
// Mapping  A team of kSize / 16 threads holds one transform, 16 points a thread; a block holds
//          kTeams of them. Each pass is a 16-point DFT in registers, a twiddle and an exchange
//          through shared memory. The last pass takes whatever factor is left.
// Order    Thread t holds samples t + i * kTeamSize. `forward` leaves the bins digit-reversed and
//          `inverse` takes them so: a convolution does not care, and no pass is spent on sorting.
// Needs    The table of cuconv/_core/twiddles.py; every thread of the block makes every call.
#pragma once

#include "common/dft.cuh"

namespace cuconv {

constexpr int kRadix = 16;

// With kInterleaved, neighbouring threads belong to different teams, so that a warp reads across
// neighbouring signals. Otherwise they belong to one team, and it reads along one signal.
template <typename R, int kSize, int kTeams, bool kInterleaved>
class BlockFft {
 public:
  static_assert(kSize >= 256 && (kSize & (kSize - 1)) == 0, "the size is a power of 2 from 256");
  static constexpr int kTeamSize = kSize / kRadix;
  static constexpr int kThreads = kTeamSize * kTeams;
  using Points = Complex<R>[kRadix];

  const int team = kInterleaved ? threadIdx.x % kTeams : threadIdx.x / kTeamSize % kTeams;
  const int member = kInterleaved ? threadIdx.x / kTeams : threadIdx.x % kTeamSize;

  // Where the team keeps point `index` in shared memory. One slot of padding after every 16 makes
  // the accesses of all passes free of bank conflicts.
  __device__ Complex<R>* slot(int index) const {
    const int team_offset = kInterleaved ? team : team * padded(kSize);
    return shared_memory<Complex<R>>() + team_offset + padded(index) * kSlotStride;
  }

  template <int kSpan = kSize>
  __device__ __forceinline__ void forward(Points& points, const Complex<R>* table) const {
    transform<kSpan, false>(points);
    if constexpr (kSpan > kRadix) {
      constexpr int kStride = kSpan / kRadix;
      twiddle<kStride>(points, table);
      exchange<kStride, next_stride(kStride)>(points);
      forward<kStride>(points, table + 2 * kTableRows * kStride);
    }
  }

  // Undoes `forward`, but for a factor of kSize.
  template <int kSpan = kSize>
  __device__ __forceinline__ void inverse(Points& points, const Complex<R>* table) const {
    if constexpr (kSpan > kRadix) {
      constexpr int kStride = kSpan / kRadix;
      inverse<kStride>(points, table + 2 * kTableRows * kStride);
      exchange<next_stride(kStride), kStride>(points);
      // The conjugates have rows of their own. Given the same addresses, the compiler would keep
      // the forward twiddles alive until here, and spill.
      twiddle<kStride>(points, table + kTableRows * kStride);
    }
    transform<kSpan, true>(points);
  }

 private:
  static constexpr int kSlotStride = kInterleaved ? kTeams : 1;
  static constexpr int kTableRows = 4;

  __device__ static constexpr int padded(int index) {
    return index + index / kRadix;
  }

  __device__ static constexpr int next_stride(int stride) {
    return greater(stride / kRadix, 1);
  }

  template <int kSpan, bool kInverse>
  __device__ __forceinline__ static void transform(Points& points) {
    constexpr int kLength = lesser(kSpan, kRadix);
#pragma unroll
    for (int first = 0; first < kRadix; first += kLength) {
      dft<kLength, kInverse>(points + first);
    }
  }

  // points[i] *= w^i. The table holds w, w^2, w^4 and w^8; multiplying out the other powers is
  // cheaper than loading them.
  template <int kStride>
  __device__ __forceinline__ void twiddle(Points& points, const Complex<R>* table) const {
    Points powers;
#pragma unroll
    for (int row = 0; row < kTableRows; ++row) {
      const int power = 1 << row;
      powers[power] = table[row * kStride + member % kStride];
#pragma unroll
      for (int i = 1; i < power; ++i) {
        powers[power + i] = powers[power] * powers[i];
      }
    }
#pragma unroll
    for (int i = 1; i < kRadix; ++i) {
      points[i] = points[i] * powers[i];
    }
  }

  // The first of this thread's 16 points, in the pass that spaces them by kStride.
  template <int kStride>
  __device__ Complex<R>* first_slot() const {
    return slot(member / kStride * (kStride * kRadix) + member % kStride);
  }

  // A thread writes only the slots that it last read, so one barrier is enough.
  template <int kFrom, int kTo>
  __device__ __forceinline__ void exchange(Points& points) const {
    Complex<R>* const from = first_slot<kFrom>();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      from[padded(i * kFrom) * kSlotStride] = points[i];
    }
    if constexpr (greater(kFrom, kTo) * kSlotStride <= 32) {
      __syncwarp();
    } else {
      __syncthreads();
    }
    const Complex<R>* const to = first_slot<kTo>();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      points[i] = to[padded(i * kTo) * kSlotStride];
    }
  }
};

}  // namespace cuconv
