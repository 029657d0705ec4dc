// Hopper's TMA, and the barriers in shared memory that it reports to.
#include <algorithm>
#include <cstring>
#include <vector>

#include "runtime.h"

namespace emulator {
namespace {

struct Load {
  unsigned target;
  TensorMap map;
  int corner[5];
  int tap[5];
  Barrier* barrier;
};

std::vector<Load> loads;

unsigned box_bytes(const TensorMap& map) {
  unsigned bytes = map.itemsize * std::max(map.pixels, 1);
  for (unsigned side : map.box) {
    bytes *= side;
  }
  return bytes;
}

void end_round_if_complete(Barrier& barrier) {
  note_progress();
  if (barrier.missing == 0 && barrier.bytes == 0) {
    barrier.parity ^= 1;
    barrier.missing = barrier.arrivals;
  }
}

// In an im2col map, moves a window's corner on to that of the next output.
void next_pixel(const TensorMap& map, int* corner) {
  for (int axis = 3; axis > 0; --axis) {
    corner[axis] += map.steps[axis];
    if (corner[axis] < map.shape[axis] + map.upper[axis]) {
      return;
    }
    corner[axis] = map.lower[axis];
  }
  ++corner[0];
}

// Zero outside the array.
unsigned element_at(const Load& load, unsigned index) {
  const TensorMap& map = load.map;
  const char* source = map.first;
  for (int axis = 4; axis >= 0; index /= map.box[axis--]) {
    const long at =
        load.corner[axis] + load.tap[axis] + long{index % map.box[axis]} * map.steps[axis];
    if (at < 0 || at >= map.shape[axis]) {
      return 0;
    }
    source += at * (axis == 4 ? map.itemsize : map.strides[axis]);
  }
  unsigned bits = 0;
  std::memcpy(&bits, source, map.itemsize);
  return map.tf32 && isfinite(__uint_as_float(bits)) ? (bits + 0x1000) & ~0x1fff : bits;
}

void land(Load load) {
  const TensorMap& map = load.map;
  const unsigned bytes = box_bytes(map);
  for (unsigned byte = 0; byte < bytes; byte += map.itemsize) {
    if (map.pixels && byte > 0 && byte % (map.box[4] * map.itemsize) == 0) {
      next_pixel(map, load.corner);
    }
    const unsigned bits = element_at(load, byte / map.itemsize);
    const unsigned address = swizzled(load.target + byte, map.box[4] * map.itemsize);
    std::memcpy(shared_base + address, &bits, map.itemsize);
  }
  load.barrier->bytes -= bytes;
  end_round_if_complete(*load.barrier);
}

}  // namespace

void arrive(Barrier& barrier, unsigned bytes) {
  if (barrier.missing == 0 || barrier.missing > barrier.arrivals) {
    fail("an arrival too many at a barrier");
  }
  barrier.bytes += bytes;
  --barrier.missing;
  end_round_if_complete(barrier);
}

void wait_for_round(Barrier& barrier, unsigned parity) {
  while (barrier.parity == parity) {
    const auto load = std::find_if(loads.begin(), loads.end(),
                                   [&](const Load& each) { return each.barrier == &barrier; });
    if (load == loads.end()) {
      let_others_run();
    } else {
      land(*load);
      loads.erase(load);
    }
  }
}

void queue_box(unsigned target, const TensorMap& map, const int* corner, const int* tap,
               Barrier& barrier) {
  if (target % (8 * map.box[4] * map.itemsize) != 0 || corner[4] * map.itemsize % 16 != 0) {
    fail("misaligned box");
  }
  if ((map.pixels != 0) != (tap != nullptr)) {
    fail("a box of one kind from a map of the other");
  }
  poison(shared_base + target, box_bytes(map));
  loads.push_back({target, map, {}, {}, &barrier});
  std::copy_n(corner, 5, loads.back().corner);
  std::copy_n(tap, tap ? 5 : 0, loads.back().tap);
}

bool abandon_boxes() {
  const bool any = !loads.empty();
  loads.clear();
  return any;
}

}  // namespace emulator
