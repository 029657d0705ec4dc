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
  Barrier* barrier;
};

std::vector<Load> loads;

unsigned box_bytes(const TensorMap& map) {
  unsigned bytes = map.itemsize;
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

// Zero outside the array.
unsigned element_at(const TensorMap& map, const int* corner, unsigned index) {
  const char* source = map.first;
  for (int axis = 4; axis >= 0; index /= map.box[axis--]) {
    const long at = corner[axis] + long{index % map.box[axis]} * map.steps[axis];
    if (at < 0 || at >= map.shape[axis]) {
      return 0;
    }
    source += at * (axis == 4 ? map.itemsize : map.strides[axis]);
  }
  unsigned bits = 0;
  std::memcpy(&bits, source, map.itemsize);
  return map.tf32 && isfinite(__uint_as_float(bits)) ? (bits + 0x1000) & ~0x1fff : bits;
}

void land(const Load& load) {
  const TensorMap& map = load.map;
  const unsigned bytes = box_bytes(map);
  for (unsigned byte = 0; byte < bytes; byte += map.itemsize) {
    const unsigned bits = element_at(map, load.corner, byte / map.itemsize);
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

void queue_box(unsigned target, const TensorMap& map, const int* corner, Barrier& barrier) {
  if (target % (8 * map.box[4] * map.itemsize) != 0 || corner[4] * map.itemsize % 16 != 0) {
    fail("misaligned box");
  }
  poison(shared_base + target, box_bytes(map));
  loads.push_back({target, map, {}, &barrier});
  std::copy_n(corner, 5, loads.back().corner);
}

bool abandon_boxes() {
  const bool any = !loads.empty();
  loads.clear();
  return any;
}

}  // namespace emulator
