// A stable sort of 64-bit keys by some of their bits, as stages of a launch (tasks.cuh).
//
// Each pass orders the keys by one digit, from the lowest on. The keys are cut into *parts*. One
// stage counts each part's digits, and the next moves its keys to the places that all counts imply.
// A library's sort is as fast on the GPU, but takes a dozen launches.
#pragma once

#include "common/items.cuh"
#include "common/tasks.cuh"
#include "common/vector.cuh"
#include "common/warp.cuh"

namespace cuconv {

// cuconv/_sparse/algorithms/sorting.py has the same numbers.
class RadixSort {
 public:
  using Key = unsigned long long;
  static constexpr int kDigits = 2 * kItemThreads;
  static constexpr int kDigitBits = 9;

  // `counts` has room for kDigits in each part. A block needs kDigits + 1 words of shared memory
  // for each warp.
  __device__ RadixSort(index_t keys, unsigned parts, int* counts)
      : keys_(keys),
        parts_(parts),
        part_keys_(index_t{tasks_for(tasks_for(keys, kChunkKeys), parts)} * kChunkKeys),
        counts_(reinterpret_cast<Counts*>(counts)) {}

  // The keys go back and forth between the two arrays. It returns the one that they end in.
  __device__ __forceinline__ Key* run(Tasks<>& tasks, Key* source, Key* target, int first_bit,
                                      int passes) const {
#pragma unroll 1
    for (int bit = first_bit; bit < first_bit + passes * kDigitBits; bit += kDigitBits) {
      tasks.stage(parts_, [&](unsigned part) { count(part, source, bit); });
      tasks.stage(parts_, [&](unsigned part) { place(part, source, target, bit); });
      Key* const sorted = target;
      target = source;
      source = sorted;
    }
    return source;
  }

 private:
  static constexpr int kWarps = kItemThreads / kWarp;
  static constexpr int kKeysEach = 8;
  static constexpr int kChunkKeys = kKeysEach * kItemThreads;
  using Counts = Vector<int, 2>;  // Each thread counts two digits.

  __device__ static unsigned digit_of(Key key, int bit) {
    return key >> bit & (kDigits - 1);
  }

  // A warp has a stretch of a chunk, and takes it 32 keys at a time.
  __device__ static index_t index_of(index_t chunk, int i) {
    return chunk + (warp() * kKeysEach + i) * kWarp + lane();
  }

  __device__ void read(Key (&keys)[kKeysEach], const Key* source, index_t chunk) const {
#pragma unroll
    for (int i = 0; i < kKeysEach; ++i) {
      keys[i] = source[lesser(index_of(chunk, i), keys_ - 1)];
    }
  }

  __device__ index_t end_of(unsigned part) const {
    return lesser((part + 1) * part_keys_, keys_);
  }

  __device__ void count(unsigned part, const Key* source, int bit) const {
    shared_memory<Counts>()[threadIdx.x] = {};
    __syncthreads();
    for (index_t chunk = part * part_keys_; chunk < end_of(part); chunk += kChunkKeys) {
      Key keys[kKeysEach];
      read(keys, source, chunk);
#pragma unroll
      for (int i = 0; i < kKeysEach; ++i) {
        if (index_of(chunk, i) < keys_) {
          atomicAdd(shared_memory<int>() + digit_of(keys[i], bit), 1);
        }
      }
    }
    __syncthreads();
    counts_[part * kItemThreads + threadIdx.x] = shared_memory<Counts>()[threadIdx.x];
  }

  // Where the part's first keys with this thread's digits go.
  __device__ Counts first_places(unsigned part) const {
    Counts before = {};
    Counts totals = {};
#pragma unroll 16
    for (unsigned other = 0; other < parts_; ++other) {
      const Counts counts = counts_[other * kItemThreads + threadIdx.x];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        before.items[i] += other < part ? counts.items[i] : 0;
        totals.items[i] += counts.items[i];
      }
    }
    const int both = totals.items[0] + totals.items[1];
    int lower = sum_up_to_lane(both) - both;
    int* const of_warp = shared_memory<int>() + kWarps * kDigits;
    if (lane() == kWarp - 1) {
      of_warp[warp()] = lower + both;
    }
    __syncthreads();
    for (unsigned other = 0; other < warp(); ++other) {
      lower += of_warp[other];
    }
    return {lower + before.items[0], lower + totals.items[0] + before.items[1]};
  }

  __device__ void place(unsigned part, const Key* source, Key* target, int bit) const {
    Counts next;
    Counts* const by_warp = shared_memory<Counts>() + threadIdx.x;
    int* const own_warp = shared_memory<int>() + warp() * kDigits;
    for (index_t chunk = part * part_keys_; chunk < end_of(part); chunk += kChunkKeys) {
      Key keys[kKeysEach];
      read(keys, source, chunk);
      if (chunk == part * part_keys_) {  // Here its loads overlap with those of the keys.
        next = first_places(part);
      }
      __syncthreads();  // The chunk before has been moved.
#pragma unroll
      for (int other = 0; other < kWarps; ++other) {
        by_warp[other * kItemThreads] = {};
      }
      __syncthreads();

      // How many of the warp's keys with the same digit come before each. Those past the end
      // come last of all, so they displace no other.
      int ranks[kKeysEach];
#pragma unroll
      for (int i = 0; i < kKeysEach; ++i) {
        const unsigned digit = digit_of(keys[i], bit);
        const unsigned alike = lanes_with_same<kDigitBits>(digit);
        ranks[i] = own_warp[digit] + __popc(alike & ((1u << lane()) - 1));
        __syncwarp();
        if (alike >> lane() == 1) {
          own_warp[digit] = ranks[i] + 1;
        }
        __syncwarp();
      }
      __syncthreads();

#pragma unroll
      for (int other = 0; other < kWarps; ++other) {
        const Counts counts = by_warp[other * kItemThreads];
        by_warp[other * kItemThreads] = next;
        next = {next.items[0] + counts.items[0], next.items[1] + counts.items[1]};
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kKeysEach; ++i) {
        if (index_of(chunk, i) < keys_) {
          target[own_warp[digit_of(keys[i], bit)] + ranks[i]] = keys[i];
        }
      }
    }
  }

  const index_t keys_;
  const unsigned parts_;
  const index_t part_keys_;
  Counts* const counts_;
};

}  // namespace cuconv
