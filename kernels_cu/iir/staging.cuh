// Moves a block's tiles, which are the same stretch of one or more rows, through shared memory.
#pragma once

#include "iir/rows.cuh"

namespace cuconv {

constexpr int kMostThreads = 256;

// A block has 2^row_bits rows, and a row has 2^member_bits threads, its members. Each of those has
// a chunk of 2^chunk_bits samples.
struct Tiling {
  int chunk_bits;
  int member_bits;
  int row_bits;
  int row_pitch;
  int first_sample;  // This many elements of shared memory lie before the samples.
  // Where rows lie side by side in memory, neighbouring lanes move samples of neighbouring rows.
  bool loads_across;
  bool stores_across;
};

// y[i] is output `first + i * step`. cuconv/_iir/algorithms/scan.py fills these structs.
struct Staging {
  PaddedRows source;
  Rows target;
  index_t first;
  index_t step;
  unsigned row_groups;  // This many blocks have the same stretch of time.
  Tiling tiling;
};

// One thread's row of a block, for one phase of the work.
template <typename T>
class StagedRow {
 public:
  index_t row;
  index_t start;  // This is the first staged sample's place in the padded row.
  int length;
  int member;

  __device__ StagedRow(const Staging& job, unsigned block, bool across) : tiling_(job.tiling) {
    const int row_bits = tiling_.row_bits;
    const int staged_bits = tiling_.member_bits + tiling_.chunk_bits;
    const int own = across ? threadIdx.x % (1 << row_bits) : threadIdx.x >> tiling_.member_bits;
    member = across ? threadIdx.x >> row_bits : threadIdx.x % (1 << tiling_.member_bits);
    row = (index_t{block % job.row_groups} << row_bits) + own;
    start = index_t{block / job.row_groups} << staged_bits;
    const index_t padded = job.source.rows.n + 2 * job.source.edge;
    length = row < job.target.count ? clamp_to(padded - start, 1 << staged_bits) : 0;
    samples_ = shared_memory<T>() + tiling_.first_sample + own * tiling_.row_pitch;
  }

  // One spare element after each chunk puts the chunks' k-th samples into different banks.
  __device__ T* at(unsigned index) const {
    return samples_ + index + (index >> tiling_.chunk_bits);
  }

  // The members take turns at `count` items. This is how many this one gets.
  __device__ int share_of(int count) const {
    return (count - member + members() - 1) >> tiling_.member_bits;
  }

  __device__ int members() const {
    return 1 << tiling_.member_bits;
  }

 private:
  const Tiling& tiling_;
  T* samples_;
};

template <typename T, typename X>
__device__ __forceinline__ void load_block(const X* x, const Staging& job, unsigned block) {
  const StagedRow<T> staged(job, block, job.tiling.loads_across);
  const auto& [rows, edge, padding] = job.source;
  const int begin = clamp_to(edge - staged.start, staged.length);
  const int end = clamp_to(edge + rows.n - staged.start, staged.length);
  const X* const row = x + rows.offset(staged.row);

  int index = begin + staged.member;
  const X* sample = row + (staged.start - edge + index) * rows.stride;
  const index_t stride = staged.members() * rows.stride;
#pragma unroll 16
  for (int left = staged.share_of(end - begin); left > 0; --left) {
    if constexpr (kSame<X, T>) {
      copy_async(staged.at(index), sample);
    } else {
      *staged.at(index) = convert<T>(*sample);
    }
    index += staged.members();
    sample += stride;
  }
#pragma unroll 1
  for (int i = staged.member; i < begin + staged.length - end; i += staged.members()) {
    index = i < begin ? i : i - begin + end;
    *staged.at(index) = job.source.sample<T>(row, staged.start + index);
  }
  wait_for_copies();
}

template <typename T>
__device__ __forceinline__ void store_block(T* y, const Staging& job, unsigned block) {
  const StagedRow<T> staged(job, block, job.tiling.stores_across);
  const auto kept_before = [&](index_t place) {
    const index_t outputs = greater<index_t>(place - job.first, 0);
    return lesser(job.step == 1 ? outputs : (outputs + job.step - 1) / job.step, job.target.n);
  };
  const index_t begin = kept_before(staged.start);
  const index_t end = kept_before(staged.start + staged.length);

  unsigned index = job.first + (begin + staged.member) * job.step - staged.start;
  const unsigned index_step = staged.members() * job.step;
  y += job.target.offset(staged.row) + (begin + staged.member) * job.target.stride;
  const index_t stride = staged.members() * job.target.stride;
#pragma unroll 8
  for (int left = staged.share_of(end - begin); left > 0; --left) {
    *y = *staged.at(index);
    index += index_step;
    y += stride;
  }
}

}  // namespace cuconv
