// Sums over a sliding box along rows, at a cost that does not grow with the box.
//
// A running sum would keep the rounding error of a large sample, or a NaN, after the box has left
// it. Here no sample is ever subtracted. The boxes of a *chunk* of consecutive outputs share their
// middle. Each adds a suffix of the chunk's first samples, and a prefix of those after the middle.
// A long middle is summed from the totals of whole chunks, which an earlier launch has made.
#pragma once

#include "common/boundary.cuh"
#include "common/divisor.cuh"
#include "common/rows.cuh"

namespace cuconv {

// Output i has the `size` samples from i + first on. A chunk is no longer than that.
// cuconv/_image/algorithms/boxes.py fills this struct.
struct BoxJob {
  Rows source;
  Rows target;
  index_t size;
  index_t first;
  index_t totals;  // A row has so many, or none.
  Divisor inner;
  Divisor chunks;  // This launch has so many for each row.
  unsigned items;
  int member_bits;
  Boundary boundary;
  bool across;  // Whether neighbouring lanes have neighbouring rows, which lie side by side.
  bool makes_totals;
};

// The 2^member_bits threads of a chunk, its members, have kEach outputs each.
//
// A `Line` gives the `Sum` of the sample `at` an index, or of one that may lie `beyond` the row.
// It turns a sum into a `total` for other chunks, and `adopts` theirs.
template <int kEach>
class Chunk {
 public:
  static_assert(kEach % 2 == 1, "an odd count puts the members' samples into different banks");
  index_t row;
  index_t start;  // This is the chunk's first output.
  bool exists;  // A spare chunk repeats the last one, because all threads must reach the barriers.

  __device__ explicit Chunk(const BoxJob& job) : job_(job) {
    const int groups = kItemThreads >> job.member_bits;
    const int own = job.across ? threadIdx.x & (groups - 1) : threadIdx.x >> job.member_bits;
    member_ = job.across ? (threadIdx.x << job.member_bits) / kItemThreads
                         : threadIdx.x & (members() - 1);
    slot_step_ = job.across ? groups : 1;
    leader_ = threadIdx.x - member_ * slot_step_;

    // The chunks are numbered as [outer][chunk][inner].
    const unsigned item = blockIdx.x * groups + own;
    exists = item < job.items;
    outer_ = lesser(item, job.items - 1);
    inner_ = job.inner.peel(outer_);
    index_ = job.chunks.peel(outer_);
    row = index_t{outer_} * job.source.inner + inner_;
    start = index_t{index_} * length();
  }

  __device__ index_t offset_in(const Rows& rows) const {
    return outer_ * rows.outer_stride + inner_ * rows.inner_stride;
  }

  __device__ int length() const {
    return kEach << job_.member_bits;
  }

  // This thread's first output.
  __device__ index_t own_start() const {
    return start + member_ * kEach;
  }

  template <typename Line>
  __device__ void write_total(const Line& line, typename Line::Total* totals) const {
    const auto own = share_of(line, 0, length(), is_inside(length()));
    const auto total = add_others(own, own, own);
    if (exists && member_ == 0) {
      totals[total_offset(index_)] = line.total(total);
    }
  }

  template <typename Line, typename Sum>
  __device__ __forceinline__ void sum_boxes(const Line& line, const typename Line::Total* totals,
                                            Sum (&sums)[kEach]) const {
    const bool inside = is_inside(job_.size + length());
    Sum head = {};
    Sum tail = {};
    if (inside) {
      sum_ends(sums, head, tail, [&](index_t index) { return line.at(index); });
    } else {
      sum_ends(sums, head, tail, [&](index_t index) { return line.beyond(index); });
    }

    const index_t whole = job_.totals ? job_.size / length() : 1;
    Sum middle = share_of(line, whole * length(), job_.size, inside);
    for (index_t i = 1 + member_; i < whole; i += members()) {
      middle = middle + line.adopts(totals[total_offset(index_ + i)], length());
    }

    const Sum shared = add_others(middle, middle + tail, middle + head);
#pragma unroll
    for (Sum& sum : sums) {
      sum = sum + shared;
    }
  }

  // The results pass through shared memory, so that neighbouring lanes store neighbouring ones.
  template <typename Y>
  __device__ __forceinline__ void store(Y* y, const Y (&results)[kEach]) const {
    Y* const staged = shared_memory<Y>() + (job_.across ? leader_ : leader_ * kEach);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      staged[(member_ * kEach + i) * slot_step_] = results[i];
    }
    __syncthreads();
    const Rows& target = job_.target;
    const int count = exists ? clamp_to(target.n - start, length()) : 0;
    y = opaque(y + offset_in(target) + (start + member_) * target.stride);
    const Y* next = staged + member_ * slot_step_;
    const index_t step = members() * target.stride;
#pragma unroll
    for (int i = 0; i < kEach; ++i, y = opaque(y + step), next += members() * slot_step_) {
      if (member_ + i * members() < count) {
        store_whole(y, *next);
      }
    }
  }

 private:
  __device__ int members() const {
    return 1 << job_.member_bits;
  }

  __device__ bool is_inside(index_t count) const {
    return start + job_.first >= 0 && start + job_.first + count <= job_.source.n;
  }

  __device__ index_t total_offset(index_t chunk) const {
    return (outer_ * job_.totals + chunk) * job_.source.inner + inner_;
  }

  // Each output's part of this member's first and last samples, and the totals of those.
  template <typename Sum, typename At>
  __device__ __forceinline__ void sum_ends(Sum (&sums)[kEach], Sum& head, Sum& tail,
                                           const At& at) const {
    const index_t first = own_start() + job_.first;
#pragma unroll
    for (int i = kEach - 1; i >= 0; --i) {
      sums[i] = head = head + at(first + i);
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      sums[i] = sums[i] + tail;
      tail = tail + at(first + job_.size + i);
    }
  }

  // This member's part of the sum from sample `begin` of the chunk's first box to before `end`.
  template <typename Line>
  __device__ __forceinline__ auto share_of(const Line& line, index_t begin, index_t end,
                                           bool inside) const {
    typename Line::Sum sum = {};
    const index_t first = start + job_.first + begin;
    const int count = end - begin;
    if (inside) {
#pragma unroll 8
      for (int i = member_; i < count; i += members()) {
        sum = sum + line.at(first + i);
      }
    } else {
#pragma unroll 4
      for (int i = member_; i < count; i += members()) {
        sum = sum + line.beyond(first + i);
      }
    }
    return sum;
  }

  // Adds what each earlier member has `for_later` ones, and each later one `for_earlier` ones.
  template <typename Sum>
  __device__ __forceinline__ Sum add_others(Sum own, Sum for_later, Sum for_earlier) const {
    Sum* const offers = shared_memory<Sum>();
    offers[threadIdx.x] = for_later;
    offers[kItemThreads + threadIdx.x] = for_earlier;
    __syncthreads();
#pragma unroll 4
    for (int other = 0; other + 1 < members(); ++other) {
      const int slot =
          other < member_ ? other * slot_step_ : kItemThreads + (other + 1) * slot_step_;
      own = own + offers[leader_ + slot];
    }
    return own;
  }

  const BoxJob& job_;
  unsigned outer_;
  unsigned index_;
  unsigned inner_;
  int member_;
  int leader_;  // This is the thread of the first member.
  int slot_step_;
};

}  // namespace cuconv
