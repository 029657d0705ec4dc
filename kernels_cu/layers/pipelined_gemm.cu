// A layer of up to three spatial axes on Hopper, as a GEMM of output channels by output positions;
// see pipeline/layer.cuh.
//
// Mapping  Persistent blocks take tasks in turn. The producer warpgroup queues halos and weights,
//          and runs ahead from one task into the next. Each consumer multiplies 64 channels by the
//          halo that they share, and stores the sums.
// Cost     A halo is copied once for all the taps of its box. Tensor cores read it where it lies.
// Needs    sm_90a; maps of channels-last operands or of their copies from repack.cu, though x may
//          be gathered instead; y overlaps no input; a task for every block.
#include "common/dependent_launch.cuh"
#include "layers/pipeline/loaders.cuh"
#include "layers/pipeline/products.cuh"
#include "layers/pipeline/scale.cuh"
#include "layers/pipeline/writer.cuh"

namespace cuconv::pipeline {

template <typename Products, int kGroups, typename Output>
__device__ __forceinline__ void multiply(Output writer, const Schedule& schedule,
                                         unsigned warpgroup, float factor) {
  constexpr int kRowBytes = Products::kRowBytes;
  // One warpgroup reads this much of each part.
  constexpr int kWeightBytes = kGroupRows * kRowBytes;
  const Layer& layer = schedule.layer;
  Ring<Products::kParts> halos(layer.halos, schedule.shared);
  Ring<kGroups * Products::kParts> weights(layer.weights, schedule.shared);
  const auto own_part = [&](unsigned index) {
    return schedule.task(index).part_of(warpgroup, layer);
  };
  writer.start_residual(own_part(blockIdx.x));
  schedule.for_each_task([&](const Task& task) {
    const Task part = task.part_of(warpgroup, layer);
    const auto bias = writer.load_bias(part);
    Products products;
    schedule.for_each_halo(task, [&](int, const TapBox& box) {
      const unsigned halo = halos.front();
      schedule.for_each_tap(box, [&](const Tap& tap, bool is_last) {
        const unsigned window = halo + tap.window[warpgroup];
        const unsigned rows = weights.front() + warpgroup * Products::kParts * kWeightBytes;
        products.add({describe_rows<Products::kWeightRowBytes>(rows), kWeightBytes},
                     {describe_rows<kRowBytes>(window, layer.set_pitch), layer.halos.box_pitch},
                     {weights.pop(), is_last ? halos.pop() : 0}, schedule.in_halves);
      });
    });
    const unsigned next = task.index + gridDim.x;
    writer.store(products.result(factor), bias, part, own_part(next),
                 next < schedule.partition.tasks);
  });
}

__device__ inline int offset_of_column(unsigned place, const Layer& layer) {
  unsigned offset = 0;
#pragma unroll
  for (const PipelineAxis& axis : layer.axes) {
    offset += ((place >> axis.field & axis.mask) - 1) * axis.y_stride;
  }
  return offset;
}

template <int kCopiers>
__device__ inline void copy_tables(const unsigned* tables, const Layer& layer, unsigned shared) {
  using Words = Vector16<unsigned>;
  const TableLayout& layout = layer.tables;
  for (unsigned byte = threadIdx.x * sizeof(Words); byte < layout.end - layout.columns;
       byte += kCopiers * sizeof(Words)) {
    Words words = load_or_zero(reinterpret_cast<const Words*>(add_bytes(tables, byte)));
    if (byte < layout.phases - layout.columns) {  // These words are two `Column`s.
      words.items[0] = offset_of_column(words.items[1], layer);
      words.items[2] = offset_of_column(words.items[3], layer);
    }
    *shared_at<Words>(shared + layout.columns + byte) = words;
  }
}

template <int kGroups>
constexpr int kThreads = (1 + kGroups) * kWarpgroupThreads;

// With one consumer warpgroup, two blocks fit an SM.
template <int kGroups>
constexpr int kBlocks = 2 / kGroups;

}  // namespace cuconv::pipeline

namespace cuconv {

// A block has kGroups consumer warpgroups. The producer's threads keep kLoaderRegisters each, and
// the consumers divide the rest.
template <typename Products, typename Halos, int kGroups, int kLoaderRegisters,
          pipeline::Store kStore, typename Op>
__global__ void __launch_bounds__(pipeline::kThreads<kGroups>, pipeline::kBlocks<kGroups>)
    pipelined_gemm(const __grid_constant__ typename Halos::Map x_map,
                   const typename Products::Element* __restrict__ x,
                   const __grid_constant__ TensorMap w,
                   const typename Products::Element* __restrict__ bias,
                   const typename Products::Element* __restrict__ residual,
                   typename Products::Element* __restrict__ y, const unsigned* __restrict__ tables,
                   const pipeline::Scale* scale, const __grid_constant__ pipeline::Layer layer,
                   const __grid_constant__ pipeline::Partition partition) {
  using namespace pipeline;
  static_assert(kGroups == 1 || kGroups == 2, "the registers hold the sums of two warpgroups");
  constexpr int kLaunchRegisters = 65536 / (kThreads<kGroups> * kBlocks<kGroups>) / 8 * 8;
  const unsigned shared = shared_address(shared_memory<char>());
  if (threadIdx.x == kWarpgroupThreads) {
    Halos::prepare(x_map);
    prefetch_map(w);
  }
  Ring<kGroups * Products::kParts>(layer.weights, shared).init(1, 4 * kGroups);
  copy_tables<kThreads<kGroups>>(tables, layer, shared);
  wait_for_earlier_kernels();

  // After a shuffle the compiler knows that a warp agrees, and can use its uniform registers.
  const unsigned role = shuffle(warp(), 0);
  const bool in_halves = Products::kTriesHalves && shuffle(int{scale->fits}, 0);
  Ring<Products::kParts>(layer.halos, shared).init(Halos::arrivals(in_halves), 4 * kGroups);
  __syncthreads();
  const Schedule schedule{layer, partition, shared, in_halves};
  if (role < 4) {
    give_up_registers<kLoaderRegisters>();
    if (role < kHaloWarps) {
      Halos::queue(x_map, x, schedule);
    } else if (lane() == 0) {
      queue_weights<Products, kGroups>(w, schedule);
    }
  } else {
    take_registers<kLaunchRegisters + (kLaunchRegisters - kLoaderRegisters) / kGroups>();
    const unsigned warpgroup = role / 4 - 1;
    using Output = Writer<typename Products::Element, Products::kAcross, kStore, Op>;
    multiply<Products, kGroups>(Output(y, bias, residual, layer, shared, warpgroup), schedule,
                                warpgroup, in_halves ? scale->inverse : 1);
  }
}

}  // namespace cuconv
