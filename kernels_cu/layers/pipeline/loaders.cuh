// What the first warpgroup of a block does. One thread of its last warp queues the weights, and
// the other warps queue the halos, in one of three ways. Each of those has
//
//   Map                  the kernel's argument for the map of x or of its copy;
//   arrivals(in_halves)  at the barrier of a full slot;
//   prepare(map)         which one thread calls at the start;
//   queue(map, x, ...)   which all threads of those warps call.
#pragma once

#include "common/wgmma.cuh"
#include "layers/pipeline/layer.cuh"

namespace cuconv::pipeline {

constexpr int kHaloWarps = 3;

// The map's axes are a spare one, the groups, the output channels, the taps and the input channels.
// Weights that are read by terms have the two kinds of channels the other way round.
template <typename Products, int kGroups>
__device__ __forceinline__ void queue_weights(const TensorMap& w, const Schedule& schedule) {
  constexpr int kParts = Products::kParts;
  const Layer& layer = schedule.layer;
  const int first_chunk = schedule.in_halves ? layer.group_chunks : 0;
  Ring<kGroups * kParts> weights(layer.weights, schedule.shared);
  schedule.for_each_task([&](const Task& task) {
    schedule.for_each_halo(task, [&](int chunk, const TapBox& box) {
      schedule.for_each_tap(box, [&](const Tap& tap, bool) {
        weights.push(w, [&](int index) {
          const int warpgroup = index / kParts;
          const int out = task.part_of(warpgroup, layer).first_channel;
          const int in = ((first_chunk + chunk) * kParts + index % kParts) * Products::kChannels;
          constexpr bool kSwapped = Products::kWeightsByTerms;
          return Corner{
              {0, task.group, kSwapped ? in : out, tap.weight[warpgroup], kSwapped ? out : in}};
        });
      });
    });
  });
}

// TMA loads the halos. The map's axes are those of the layer, and then the channels of all groups.
template <typename Products>
struct MappedHalos {
  using Map = TensorMap;

  __device__ static int arrivals(bool) {
    return 1;
  }

  __device__ static void prepare(const Map& map) {
    prefetch_map(map);
  }

  __device__ __forceinline__ static void queue(const Map& map, const void*,
                                               const Schedule& schedule) {
    if (threadIdx.x != 0) {
      return;
    }
    const Layer& layer = schedule.layer;
    Ring<Products::kParts> halos(layer.halos, schedule.shared);
    schedule.for_each_task([&](const Task& task) {
      schedule.for_each_halo(task, [&](int chunk, const TapBox& box) {
        const auto corner = [&](int a) {
          return schedule.corner(task, box, a) - schedule.partition.first_sample[a];
        };
        const int row = (task.group * layer.sample_chunks + chunk) * Products::kParts;
        halos.push(map, [&](int part) {
          return Corner{
              {corner(0), corner(1), corner(2), corner(3), (row + part) * Products::kChannels}};
        });
      });
    });
  }
};

// Threads load the halos straight from a channels-first x, a sample each, with kLoads in flight.
// Where a halo serves many taps they keep up, which saves the pass of repack.cu.
template <typename Products, Boundary kBoundary, int kLoads>
struct GatheredHalos {
  using E = typename Products::Element;
  using Map = const void*;  // This is null.
  static constexpr int kRowBytes = Products::kRowBytes;
  static_assert(Products::kChannels % kLoads == 0, "a row is read in equal batches");

  __device__ static int arrivals(bool) {
    return kHaloWarps;
  }

  __device__ static void prepare(Map) {}

  __device__ __forceinline__ static void queue(Map, const E* x, const Schedule& schedule) {
    const Layer& layer = schedule.layer;
    Ring<Products::kParts> halos(layer.halos, schedule.shared);
    schedule.for_each_task([&](const Task& task) {
      schedule.for_each_halo(task, [&](int chunk, const TapBox& box) {
        const auto start = [&](int a) { return schedule.corner(task, box, a); };
        const int corner[kAxes] = {start(0), start(1), start(2), start(3)};
        const unsigned halo = halos.back();
#pragma unroll 1
        for (unsigned row = threadIdx.x; row < layer.halo.positions; row += kHaloWarps * kWarp) {
          fill_row(halo + row * kRowBytes, {x, layer.halo, corner, row, task.group}, chunk, layer);
        }
        publish_to_warpgroups();
        halos.push();
      });
    });
  }

 private:
  __device__ __forceinline__ static void fill_row(unsigned row, const Sample<E, kBoundary>& sample,
                                                  int chunk, const Layer& layer) {
    constexpr int kVectors = kLoads / kVectorLength<E>;
#pragma unroll 1
    for (int first = 0; first < Products::kChannels; first += kLoads) {
      Vector16<E> vectors[kVectors];
      sample.template read<kVectors, unsigned>(vectors, chunk * Products::kChannels + first);
      const unsigned target = swizzled<kRowBytes>(row + first * sizeof(E));
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        for_each_part<Products::kParts, E>(vectors[i], [&](int part, Vector16<E> value) {
          store_shared((target ^ i * sizeof(value)) + part * layer.halos.box_pitch, value);
        });
      }
    }
  }
};

// The TMA loads float16 parts from their copy. The fallback gathers, and so needs no second copy.
template <typename Mapped, typename Gathered>
struct MappedOrGatheredHalos : Mapped {
  __device__ static int arrivals(bool in_halves) {
    return in_halves ? Mapped::arrivals(true) : Gathered::arrivals(false);
  }

  __device__ __forceinline__ static void queue(const TensorMap& map, const float* x,
                                               const Schedule& schedule) {
    if (schedule.in_halves) {
      Mapped::queue(map, x, schedule);
    } else {
      Gathered::queue(nullptr, x, schedule);
    }
  }
};

}  // namespace cuconv::pipeline
