// FFTs of 16 to 16,384 points that never leave the SM.
//
// Mapping  A thread group of kSize / 16 threads holds one transform, 16 points a thread; a block
//          holds kThreadGroups of them. Each pass is a twiddled 16-point DFT in registers and an
//          exchange through shared memory. The last pass takes whatever factor is left.
// Order    Thread t holds samples t + i * kGroupThreads. `forward` leaves the bins digit-reversed,
//          and `inverse` takes them so. A convolution does not care, and needs no pass to sort.
// Needs    The table of cuconv/_primitives/twiddles.py; every thread of the block makes every call.
//
// With kRightAngle, sample j is first weighted by i^(j / kSize), which lowers each bin's frequency
// by a quarter. A product of such spectra convolves modulo z^kSize - i. So if the imaginary parts
// hold the second half of 2 kSize real samples, it convolves those modulo z^(2 kSize) + 1.
#pragma once

#include "common/dft.cuh"
#include "common/warp.cuh"

namespace cuconv {

constexpr int kRadixBits = 4;
constexpr int kRadix = 1 << kRadixBits;

// Multiplies point i by `weight`, and by factor(b) for each bit b of i. Multiplying out the
// products is cheaper than computing each.
template <typename R, typename Factor>
__device__ __forceinline__ void twiddle(Complex<R> (&points)[kRadix], Complex<R> weight,
                                        const Factor& factor) {
  Complex<R> products[kRadix] = {weight};
  Complex<R> root{};
#pragma unroll
  for (int i = 1; i < kRadix; ++i) {
    const int bit = (i >= 2) + (i >= 4) + (i >= 8);
    const int lower = i - (1 << bit);
    root = lower == 0 ? factor(bit) : root;
    products[i] = root * products[lower];
  }
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    points[i] = points[i] * products[i];
  }
}

// With kInterleaved, neighbouring threads belong to different thread groups, so that a warp reads
// across neighbouring signals. Otherwise they belong to one thread group, and it reads along one
// signal.
template <typename R, int kSize, int kThreadGroups, bool kInterleaved, bool kRightAngle>
class BlockFft {
 public:
  static_assert(kSize >= 16 && (kSize & (kSize - 1)) == 0, "the size is a power of 2 from 16");
  static constexpr int kGroupThreads = kSize / kRadix;
  static constexpr int kThreads = kGroupThreads * kThreadGroups;
  using Points = Complex<R>[kRadix];

  const int thread_group =
      kInterleaved ? threadIdx.x % kThreadGroups : threadIdx.x / kGroupThreads % kThreadGroups;
  const int member = kInterleaved ? threadIdx.x / kThreadGroups : threadIdx.x % kGroupThreads;

  // Where the thread group keeps point `index` in shared memory. One slot of padding after every 16
  // makes the accesses of all passes free of bank conflicts.
  __device__ Complex<R>* slot(int index) const {
    const int thread_group_offset = kInterleaved ? thread_group : thread_group * padded(kSize);
    return shared_memory<Complex<R>>() + thread_group_offset + padded(index) * kSlotStride;
  }

  // Outside a transform each member has 16 words for exchanges. They lie in the slots that it is
  // the first to write in `forward` and the last to read in `inverse`, so neither needs a barrier
  // before the member's own stores to them.
  __device__ unsigned* word(int owner, int index) const {
    return reinterpret_cast<unsigned*>(slot(owner + index * kGroupThreads));
  }

  // The bin that `forward` leaves in point `position` % 16 of member `position` / 16.
  __device__ static constexpr int bin(unsigned position) {
    int found = 0;
    for (int span = kSize; span > 1; span = next_stride(span)) {
      found += position % span / next_stride(span) * (kSize / span);
    }
    return found;
  }

  // A barrier for each group of so many neighbouring members.
  template <int kMembers = kGroupThreads>
  __device__ static void meet() {
    if constexpr (kMembers * kSlotStride <= kWarp) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  // A barrier for the thread group, which returns whether any thread that takes part passed true.
  __device__ static bool any(bool vote) {
    if constexpr (kGroupThreads * kSlotStride <= kWarp) {
      __syncwarp();
      return __ballot_sync(kAllLanes, vote) != 0;
    } else {
      return __syncthreads_or(vote);
    }
  }

  // The OR of the words of each aligned run of members.
  template <int kMembers>
  __device__ static unsigned or_of_run(unsigned word) {
    static_assert(kMembers * kSlotStride <= kWarp, "the run is longer than a warp holds");
    return or_of_warp<kSlotStride, kMembers * kSlotStride>(word);
  }

  // The thread group's highest `value`, with the lowest bit set if that of any is. It reads the
  // members' last word after its barrier, so another must come before a transform.
  __device__ unsigned highest_with_flag(unsigned value) const {
    constexpr int kInWarp = lesser(kGroupThreads, kWarp / kSlotStride);
    constexpr int kWarps = kGroupThreads / kInWarp;
    value = highest_of_run<kInWarp>(value, value);
    if constexpr (kWarps > 1) {
      *word(member, kRadix - 1) = value;
      meet();
      // The members in a warp share the reading of all the warps' values.
      unsigned flags = value;
#pragma unroll
      for (int first = 0; first < kWarps; first += kInWarp) {
        const int source = first + member % lesser(kInWarp, kWarps);
        const unsigned other = *word(source * kInWarp + member % kInWarp, kRadix - 1);
        value = greater(value, other);
        flags |= other;
      }
      value = highest_of_run<kInWarp>(value, flags);
    }
    return value;
  }

  // A pass does not twiddle its results, but leaves that to the next one's butterflies. So the
  // roots of a pass depend on the frequencies that earlier passes have found.
  template <int kSpan = kSize>
  __device__ __forceinline__ void forward(Points& points, const Complex<R>* table) const {
    constexpr int kStride = next_stride(kSpan);
    if constexpr (kSpan == kSize) {
      dft<kRadix, false, false, R>(points, kRightAngle ? -kWeightAngle : 0, nullptr);
    } else {
      constexpr int kLength = kSpan / kStride;
      // The roots are loaded first, so that they arrive during the barrier.
      const Powers powers = load_powers<kGroupThreads / kStride>(table + member / kStride);
      meet<kSpan>();
      gather<kStride>(points);
      // The frequencies of a thread's shorter transforms differ in the latest digit alone.
#pragma unroll
      for (int which = 0; which < kRadix / kLength; ++which) {
        const int angle = which * kTurn / (kRadix * kLength);
        dft<kLength, false, true>(points + which * kLength, angle, powers.items);
      }
    }
    if constexpr (kSpan > kRadix) {
      scatter<kStride>(points);
      forward<kStride>(points, table + table_entries(kSpan));
    }
  }

  // Undoes `forward`, but for a factor of kSize.
  template <int kSpan = kSize>
  __device__ __forceinline__ void inverse(Points& points, const Complex<R>* table) const {
    constexpr int kStride = next_stride(kSpan);
    constexpr bool kWeighted = kRightAngle && kSpan == kSize;
    if constexpr (kSpan > kRadix) {
      inverse<kStride>(points, table + table_entries(kSpan));
      scatter<next_stride(kStride)>(points);
      const Complex<R>* column = table + kRadixBits * kGroupThreads / kStride + member % kStride;
      const Powers powers = load_powers<kStride>(column);
      const Complex<R> weight = kWeighted ? column[kRadixBits * kStride] : Complex<R>{};
      meet<kStride>();
      gather<kStride>(points);
      if constexpr (kWeighted) {
        // A thread's results have one factor of their weights in common. The upper points get it
        // from the first butterflies' root, which the table holds multiplied.
#pragma unroll
        for (int i = 0; i < kRadix / 2; ++i) {
          points[i] = points[i] * weight;
        }
      }
      dft<kRadix, true, true>(points, 0, powers.items);
    } else {
#pragma unroll
      for (int first = 0; first < kRadix; first += kSpan) {
        dft<kSpan, true, false, R>(points + first, 0, nullptr);
      }
    }
    if constexpr (kWeighted) {
#pragma unroll
      for (int i = 0; i < kRadix; ++i) {
        points[i] = turned(points[i], i * kWeightAngle);
      }
    }
  }

  // Multiplies the points' bins by those of a filter, which lie as `forward` leaves them.
  __device__ __forceinline__ void convolve(Points& points, const Complex<R>* __restrict__ bins,
                                           const Complex<R>* table) const {
    forward(points, table);
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      points[i] = points[i] * bins[i * kGroupThreads + member];
    }
    inverse(points, table);
  }

 private:
  static constexpr int kSlotStride = kInterleaved ? kThreadGroups : 1;
  static constexpr int kWeightAngle = kQuarterTurn / kRadix;

  struct Powers {
    Complex<R> items[kRadixBits];
  };

  __device__ static constexpr int padded(int index) {
    return index + index / kRadix;
  }

  __device__ static constexpr int next_stride(int stride) {
    return greater(stride / kRadix, 1);
  }

  template <int kMembers>
  __device__ static unsigned highest_of_run(unsigned value, unsigned flags) {
    return max_of_warp<kSlotStride, kMembers * kSlotStride>(value) | or_of_run<kMembers>(flags) & 1;
  }

  // A pass has four rows of roots for `forward`, and then five for `inverse`.
  __device__ static constexpr int table_entries(int span) {
    return kRadixBits * kGroupThreads / next_stride(span) + (kRadixBits + 1) * next_stride(span);
  }

  template <int kColumns>
  __device__ __forceinline__ static Powers load_powers(const Complex<R>* column) {
    return {{column[0], column[kColumns], column[2 * kColumns], column[3 * kColumns]}};
  }

  // The first of this thread's 16 points, in the pass that spaces them by kStride.
  template <int kStride>
  __device__ Complex<R>* first_slot() const {
    return slot(member / kStride * (kStride * kRadix) + member % kStride);
  }

  // A thread writes only the slots that it last read, so an exchange needs just one barrier.
  template <int kStride>
  __device__ __forceinline__ void scatter(const Points& points) const {
    Complex<R>* const first = first_slot<kStride>();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      first[padded(i * kStride) * kSlotStride] = points[i];
    }
  }

  template <int kStride>
  __device__ __forceinline__ void gather(Points& points) const {
    const Complex<R>* const first = first_slot<kStride>();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      points[i] = first[padded(i * kStride) * kSlotStride];
    }
  }
};

}  // namespace cuconv
