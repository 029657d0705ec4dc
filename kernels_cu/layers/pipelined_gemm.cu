// A layer of up to three spatial axes on Hopper, as a GEMM of output channels by output positions;
// see pipeline/layer.cuh.
//
// Mapping  Blocks stay resident and take tasks in turn. In the first warp group, one thread queues
//          halos and another queues weights, running ahead from one task into the next. Each
//          further group multiplies 64 channels by the halo that they share, and stores the sums.
// Cost     A halo is copied once for all the taps of its box. No thread touches an operand.
// Needs    sm_90a; maps whose last axis is the channels, of x or of a copy from repack.cu; y
// overlaps
//          no input.
#include "layers/pipeline/products.cuh"
#include "layers/pipeline/writer.cuh"

namespace cuconv::pipeline {

template <typename Products>
constexpr int kRowElements = Products::kRowBytes / sizeof(typename Products::Element);

// The map's axes are those of the layer, and then the channels of all groups.
template <typename Products>
__device__ __forceinline__ void queue_halos(const TensorMap& x, const Layer& layer,
                                            const Slab& slab, unsigned shared) {
  const Schedule schedule(layer, slab, shared);
  Ring<Products::kParts> halos(layer.halos, shared);
  schedule.for_each_task([&](const Task& task) {
    schedule.for_each_halo(task, [&](int chunk, const TapBox& box) {
      const auto corner = [&](int a) {
        return task.tile[a] * layer.axes[a].tile_samples + box.origin[a] - slab.first_sample[a];
      };
      const int channel =
          (task.group * layer.chunks + chunk) * Products::kParts * kRowElements<Products>;
      halos.push(x, {corner(0), corner(1), corner(2), corner(3), channel}, kRowElements<Products>);
    });
  });
}

// The map's axes are a spare one, the groups, the output channels, the taps and the input channels.
template <typename Products, int kGroups>
__device__ __forceinline__ void queue_weights(const TensorMap& w, const Layer& layer,
                                              const Slab& slab, unsigned shared) {
  const Schedule schedule(layer, slab, shared);
  Ring<Products::kParts> weights(layer.weights, shared);
  schedule.for_each_task([&](const Task& task) {
    const int out = task.channel_tile * kGroups * kGroupRows;
    schedule.for_each_halo(task, [&](int chunk, const TapBox& box) {
      const int in = chunk * Products::kParts * kRowElements<Products>;
      schedule.for_each_tap(box, [&](Tap tap, bool) {
        weights.push(w, {0, task.group, out, tap.weight, in}, kRowElements<Products>);
      });
    });
  });
}

template <typename Products, int kGroups, typename Output>
__device__ __forceinline__ void multiply(Output writer, const Layer& layer, const Slab& slab,
                                         unsigned shared, unsigned warp_group) {
  constexpr int kRowBytes = Products::kRowBytes;
  const Schedule schedule(layer, slab, shared);
  Ring<Products::kParts> halos(layer.halos, shared);
  Ring<Products::kParts> weights(layer.weights, shared);
  schedule.for_each_task([&](const Task& task) {
    const int first_channel = (task.channel_tile * kGroups + warp_group) * kGroupRows;
    const auto bias = writer.load_bias(task, first_channel);
    Products products;
    schedule.for_each_halo(task, [&](int, const TapBox& box) {
      const unsigned halo = halos.front();
      schedule.for_each_tap(box, [&](Tap tap, bool is_last) {
        const unsigned rows = weights.front() + warp_group * kGroupRows * kRowBytes;
        products.add(
            {describe_rows<kRowBytes>(rows), kGroups * kGroupRows * kRowBytes},
            {describe_rows<kRowBytes>(halo + tap.window, layer.set_pitch), layer.halos.box_pitch},
            {weights.pop(), is_last ? halos.pop() : 0});
      });
    });
    writer.store(products.result(), bias, task, first_channel);
  });
}

}  // namespace cuconv::pipeline

namespace cuconv {

// kGroups warp groups multiply. With one, two blocks can share a multiprocessor.
template <typename Products, int kGroups, pipeline::Store kStore>
__global__ __launch_bounds__(
    (1 + kGroups) * pipeline::kGroupThreads,
    2 / kGroups) void pipelined_gemm(const __grid_constant__ TensorMap x,
                                     const __grid_constant__ TensorMap w,
                                     const typename Products::Element* __restrict__ bias,
                                     typename Products::Element* __restrict__ y,
                                     const unsigned* __restrict__ tables,
                                     const __grid_constant__ pipeline::Layer layer,
                                     const __grid_constant__ pipeline::Slab slab) {
  using namespace pipeline;
  static_assert(kGroups == 1 || kGroups == 2, "the registers hold the sums of two warp groups");
  const unsigned shared = shared_address(shared_memory<char>());
  if (threadIdx.x == kGroupThreads) {
    prefetch_map(x);
    prefetch_map(w);
  }
  Ring<Products::kParts>(layer.halos, shared).init(4 * kGroups);
  Ring<Products::kParts>(layer.weights, shared).init(4 * kGroups);
  using Cell = Vector<unsigned, 4>;
  const unsigned cells = (layer.tables.end - layer.tables.columns) / sizeof(Cell);
  for (unsigned cell = threadIdx.x; cell < cells; cell += (1 + kGroups) * kGroupThreads) {
    shared_at<Cell>(shared + layer.tables.columns)[cell] =
        load_or_zero(reinterpret_cast<const Cell*>(tables) + cell);
  }
  __syncthreads();

  // After a shuffle the compiler knows that a warp agrees, and keeps descriptors in uniform
  // registers.
  const unsigned warp_group = shuffle(threadIdx.x / kGroupThreads, 0);
  if (warp_group == 0) {
    give_up_registers<40>();
    if (threadIdx.x == 0) {
      queue_halos<Products>(x, layer, slab, shared);
    } else if (threadIdx.x == kWarp) {
      queue_weights<Products, kGroups>(w, layer, slab, shared);
    }
  } else {
    take_registers<kGroups == 2 ? 232 : 216>();
    using Output = Writer<typename Products::Element, kStore>;
    multiply<Products, kGroups>(Output(y, bias, layer, shared, warp_group - 1), layer, slab, shared,
                                warp_group - 1);
  }
}

}  // namespace cuconv
