// A layer of up to three spatial axes on Hopper, as a GEMM of output channels by output positions;
// see pipeline/layer.cuh.
//
// Mapping  Blocks stay resident and take tasks in turn. The first warp group queues halos and
//          weights, and runs ahead from one task into the next. Each further group multiplies 64
//          channels by the halo that they share, and stores the sums.
// Cost     A halo is copied once for all the taps of its box. Tensor cores read it where it lies.
// Needs    sm_90a; maps of channels-last operands or of their copies from repack.cu, though x may
//          be gathered instead; y overlaps no input.
#include "layers/pipeline/loaders.cuh"
#include "layers/pipeline/products.cuh"
#include "layers/pipeline/writer.cuh"

namespace cuconv::pipeline {

template <typename Products, int kGroups, typename Output>
__device__ __forceinline__ void multiply(Output writer, const Schedule& schedule,
                                         unsigned warp_group) {
  constexpr int kRowBytes = Products::kRowBytes;
  constexpr int kWeightBytes = kGroupRows * kRowBytes;  // Of one part, for one warp group.
  const Layer& layer = schedule.layer;
  Ring<Products::kParts> halos(layer.halos, schedule.shared);
  Ring<kGroups * Products::kParts> weights(layer.weights, schedule.shared);
  schedule.for_each_task([&](const Task& task) {
    const Task share = task.share_of(warp_group, layer);
    const auto bias = writer.load_bias(share);
    Products products;
    schedule.for_each_halo(task, [&](int, const TapBox& box) {
      const unsigned halo = halos.front();
      schedule.for_each_tap(box, [&](const Tap& tap, bool is_last) {
        const unsigned window = halo + tap.window[warp_group];
        const unsigned rows = weights.front() + warp_group * Products::kParts * kWeightBytes;
        products.add({describe_rows<kRowBytes>(rows), kWeightBytes},
                     {describe_rows<kRowBytes>(window, layer.set_pitch), layer.halos.box_pitch},
                     {weights.pop(), is_last ? halos.pop() : 0});
      });
    });
    writer.store(products.result(), bias, share);
  });
}

template <int kCopiers>
__device__ inline void copy_tables(const unsigned* tables, const TableLayout& layout,
                                   unsigned shared) {
  const unsigned cells = (layout.end - layout.columns) / sizeof(Cell<unsigned>);
  for (unsigned cell = threadIdx.x; cell < cells; cell += kCopiers) {
    shared_at<Cell<unsigned>>(shared + layout.columns)[cell] =
        load_or_zero(reinterpret_cast<const Cell<unsigned>*>(tables) + cell);
  }
}

template <int kGroups>
constexpr int kThreads = (1 + kGroups) * kGroupThreads;

// With one multiplying group, two blocks can share a multiprocessor.
template <int kGroups>
constexpr int kBlocks = 2 / kGroups;

}  // namespace cuconv::pipeline

namespace cuconv {

// kGroups warp groups multiply. The threads of the loading group keep kLoaderRegisters each, and
// the others share the rest.
template <typename Products, typename Halos, int kGroups, int kLoaderRegisters,
          pipeline::Store kStore>
__global__ void __launch_bounds__(pipeline::kThreads<kGroups>, pipeline::kBlocks<kGroups>)
    pipelined_gemm(const __grid_constant__ typename Halos::Input x,
                   const __grid_constant__ TensorMap w,
                   const typename Products::Element* __restrict__ bias,
                   typename Products::Element* __restrict__ y, const unsigned* __restrict__ tables,
                   const __grid_constant__ pipeline::Layer layer,
                   const __grid_constant__ pipeline::Slab slab) {
  using namespace pipeline;
  static_assert(kGroups == 1 || kGroups == 2, "the registers hold the sums of two warp groups");
  constexpr int kLaunchRegisters = 65536 / (kThreads<kGroups> * kBlocks<kGroups>) / 8 * 8;
  const Schedule schedule{layer, slab, shared_address(shared_memory<char>())};
  if (threadIdx.x == kGroupThreads) {
    Halos::prepare(x);
    prefetch_map(w);
  }
  Ring<Products::kParts>(layer.halos, schedule.shared).init(Halos::kArrivals, 4 * kGroups);
  Ring<kGroups * Products::kParts>(layer.weights, schedule.shared).init(1, 4 * kGroups);
  copy_tables<kThreads<kGroups>>(tables, layer.tables, schedule.shared);
  __syncthreads();

  // After a shuffle the compiler knows that a warp agrees, and can use its uniform registers.
  const unsigned role = shuffle(warp(), 0);
  if (role < 4) {
    give_up_registers<kLoaderRegisters>();
    if (role < kHaloWarps) {
      Halos::queue(x, schedule);
    } else if (lane() == 0) {
      queue_weights<Products, kGroups>(w, schedule);
    }
  } else {
    take_registers<kLaunchRegisters + (kLaunchRegisters - kLoaderRegisters) / kGroups>();
    const unsigned warp_group = role / 4 - 1;
    using Output = Writer<typename Products::Element, kStore>;
    multiply<Products, kGroups>(Output(y, bias, layer, schedule.shared, warp_group), schedule,
                                warp_group);
  }
}

}  // namespace cuconv
