// Copies a box of samples, or the weights, into a form that the TMA reads:
//
//   copy[position][group][chunk][part][channel],   with zeros past a group's last channel.
//
// Mapping  One block per chunk of channels and run of positions. Unless the channels already lie
//          together, it transposes them in shared memory, so that both sides move whole lines.
// Cost     One read, and one write of each part.
// Needs    sm_90; fewer than 2^31 positions; `copy` aligned to 16 bytes; for HalfPair, the scale
//          that find_range.cu has begun.
#include "common/dependent_launch.cuh"
#include "layers/pipeline/forms.cuh"
#include "layers/pipeline/repack_tile.cuh"

namespace cuconv {

// The groups of the copy lie `group_vectors` apart, which may leave room for another form.
template <typename Form, int kRowBytes, bool kChannelsInner, Boundary kBoundary>
__global__ __launch_bounds__(pipeline::kRepackThreads) void repack(
    const typename Form::Element* __restrict__ operand, pipeline::Vector16<unsigned>* copy,
    pipeline::Scale* scale, const __grid_constant__ pipeline::TiledBox job,
    const pipeline::HalfLimits limits, const unsigned group_vectors) {
  using E = typename Form::Element;
  using Words = pipeline::Vector16<unsigned>;
  constexpr int kPartBytes = sizeof(typename Form::Part);
  constexpr int kPieceVectors = sizeof(E) / kPartBytes;
  using Tile =
      pipeline::RepackTile<E, kRowBytes / kPartBytes, kPieceVectors, kChannelsInner, kBoundary>;
  let_next_kernel_begin();
  Form form(scale, limits);
  if (!form.is_needed()) {
    return;
  }
  Tile tile(operand, job, blockIdx.x);
  tile.put_channels_inner();
  copy += tile.chunk * Form::kParts * Tile::kPieces + Tile::piece();
#pragma unroll
  for (int i = 0; i < Tile::kEach; ++i) {
    const unsigned position = tile.first_position + Tile::position(i);
    auto* const row = copy + (index_t{position} * job.groups.value + tile.group) * group_vectors;
    form.for_each_part(tile.vectors + i * kPieceVectors, [&](int part, Words value) {
      store_whole(row + part * Tile::kPieces, value, position < job.box.positions);
    });
  }
  form.finish();
}

}  // namespace cuconv
