// How a warpgroup's product is told where an operand lies in shared memory.
#pragma once

namespace cuconv {

using MatrixDescriptor = unsigned long long;

// Where a byte of rows of kRowBytes lies, if it would be at `address` without a swizzle. Only the
// address counts, so a matrix may begin at any row.
template <int kRowBytes>
__device__ constexpr unsigned swizzled(unsigned address) {
  return address ^ (address / 128 * 16 % kRowBytes);
}

// Describes swizzled rows, from an address within the first. The rows come in sets of eight
// neighbours, which begin `set_pitch` bytes apart.
template <int kRowBytes>
__device__ inline MatrixDescriptor describe_rows(unsigned address,
                                                 unsigned set_pitch = 8 * kRowBytes) {
  constexpr unsigned kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  return MatrixDescriptor{kSwizzle << 30 | set_pitch / 16} << 32 |
         (1 << 16 | address % (1 << 18) / 16);
}

// Describes a transposed 16-bit operand, in which a swizzled row of shared memory is one term of
// the sum. It is as wide as several such boxes, which begin `box_pitch` bytes apart.
template <int kRowBytes>
__device__ inline MatrixDescriptor describe_terms(unsigned address, unsigned box_pitch) {
  return describe_rows<kRowBytes>(address) + ((box_pitch / 16 - 1) << 16);
}

// Moves a descriptor on by some bytes. No carry leaves the low word, which saves an instruction.
__device__ inline MatrixDescriptor advanced(MatrixDescriptor rows, unsigned bytes) {
  return rows >> 32 << 32 | (static_cast<unsigned>(rows) + bytes / 16);
}

}  // namespace cuconv
