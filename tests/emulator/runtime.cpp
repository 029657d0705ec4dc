// Runs a kernel's blocks one after another, and each block's threads as fibers.
//
// Kernels are compiled with sanitizer instrumentation, whose hooks are defined here: every load
// and store is checked against the arrays of the launch and the block's shared memory.
#include "runtime.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

namespace emulator {

Index thread_index;
Index block_index;
Index grid_size;
unsigned char* shared_base;

namespace {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 1024;
// With a power of two, the tops of all stacks would compete for one set of the cache.
constexpr size_t kStackBytes = (64 << 10) + 576;
constexpr size_t kSharedBytes = 256 << 10;
constexpr int kSites = 4096;
constexpr int kPoison = 0xff;  // NaN in every float type.

struct Range {
  uintptr_t begin;
  uintptr_t end;

  bool holds(uintptr_t address, size_t size) const {
    return address >= begin && address + size <= end;
  }
};

struct Copy {
  void* shared;
  const void* global;
  size_t size;
  int group;
};

// What a lane hands to a collective operation of its warp.
struct Offer {
  unsigned long long value;
  const void* row;
  unsigned words[4];
  double a[16];
  double b[8];
};

enum class State : char { kReady, kWaiting, kAtWarpBarrier, kAtBlockBarrier, kFinished };

using Context = void* [5];

struct Fiber {
  Context context;
  std::vector<Copy> copies;
  int copy_groups;
  std::vector<Product> products;
  int product_groups;
  Offer offers[2];  // Used in turn, since a lane may reach the next operation before the others.
  int turn;
};

alignas(16) unsigned char stacks[kMaxThreads][kStackBytes];
alignas(16) unsigned char shared[kSharedBytes];
Fiber fibers[kMaxThreads];
State states[kMaxThreads];  // Apart from the fibers, since each barrier counts them.
int started_fibers;
Context scheduler;
// The scheduler's turn through a warp goes from thread to thread by `turn_step`, until `turn_end`.
int turn_step;
int turn_end;

const Entry* entry;
void** arguments;
std::vector<Range> accessible;
Range last_ranges[kSites];  // By call site: an instruction mostly stays in one array.
const char* fault;
bool votes;
bool verdict;
bool claimed;
bool progressed;
int arrivals[16];  // At each numbered barrier of the block.

Range range_of(const void* begin, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(begin);
  return {address, address + size};
}

Fiber& current() {
  return fibers[thread_index.x];
}

// g++'s own jumps take a fraction of the C library's time. They need a function of their own, and
// one that is opaque, or its callers would count on the registers that it leaves alone.
__attribute__((noipa)) void jump_to(Context context) {
  __builtin_longjmp(context, 1);
}

// Jumps to the first thread that can run from the current one on, or else to the scheduler.
void go_on_with_turn() {
  int thread = thread_index.x;
  while (thread != turn_end && states[thread] > State::kWaiting) {
    thread += turn_step;
  }
  thread_index.x = thread;
  jump_to(thread == turn_end ? scheduler : fibers[thread].context);
}

void yield(State state) {
  states[thread_index.x] = state;
  progressed |= state != State::kWaiting;
  if (!__builtin_setjmp(current().context)) {
    thread_index.x += turn_step;
    go_on_with_turn();
  }
}

void fiber_main() {
  for (;;) {
    yield(State::kFinished);
    entry->call(arguments);
  }
}

// makecontext gives a fiber its stack. After that a jump switches, which needs no system call.
void start_fiber(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  thread_index.x = turn_end = thread;
  turn_step = 0;
  if (!__builtin_setjmp(scheduler)) {
    setcontext(&context);
  }
}

void take_turn(int first, int last, bool backwards) {
  thread_index.x = backwards ? last - 1 : first;
  turn_step = backwards ? -1 : 1;
  turn_end = backwards ? first - 1 : last;
  if (!__builtin_setjmp(scheduler)) {
    go_on_with_turn();
  }
}

__attribute__((noinline)) void search_ranges(uintptr_t address, size_t size, Range& found) {
  if (!entry) {  // A library is describing itself.
    return;
  }
  for (const Range& range : accessible) {
    if (range.holds(address, size)) {
      found = range;
      return;
    }
  }
  const bool near_shared = range_of(shared, kSharedBytes).holds(address, 1);
  fail(near_shared ? "shared memory access out of bounds" : "global memory access out of bounds");
}

// Inlined, so that the site is that of the kernel's call.
__attribute__((always_inline)) inline void check_access(uintptr_t address, size_t size) {
  Range& last = last_ranges[reinterpret_cast<uintptr_t>(__builtin_return_address(0)) / 4 % kSites];
  if (!last.holds(address, size)) {
    search_ranges(address, size, last);
  }
}

void check_aligned_access(const void* pointer, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  check_access(address, size);
  if (address % size != 0) {
    fail("misaligned access");
  }
}

Offer& next_offer() {
  Fiber& fiber = current();
  fiber.turn ^= 1;
  return fiber.offers[fiber.turn];
}

const Offer& offer_of(int lane) {
  return fibers[thread_index.x / kWarp * kWarp + lane].offers[current().turn];
}

int count_at(State state, int first, int last) {
  return std::count(states + first, states + last, state);
}

// If threads [first, last) are all at this barrier, lets them go on. If only some are, and no
// other may yet come, that is a fault.
bool pass(State barrier, int first, int last) {
  const int count = count_at(barrier, first, last);
  if (count == last - first) {
    std::fill(states + first, states + last, State::kReady);
  } else if (count != 0 && count_at(State::kWaiting, first, last) == 0 && !fault) {
    fault = "a barrier that only some threads reach";
  }
  return count == last - first && !fault;
}

// A warp runs until it must wait for another before that starts, which is the greatest skew that a
// GPU allows.
void run_warp(int first, int last, bool backwards) {
  do {
    take_turn(first, last, backwards);
  } while (pass(State::kAtWarpBarrier, first, last));
}

void run_block(int threads, bool backwards) {
  const int warps = (threads + kWarp - 1) / kWarp;
  do {
    votes = false;
    do {
      progressed = false;
      for (int turn = 0; turn < warps && !fault; ++turn) {
        const int first = kWarp * (backwards ? warps - 1 - turn : turn);
        run_warp(first, std::min(first + kWarp, threads), backwards);
      }
      if (!progressed && !fault) {
        fault = "a deadlock";
      }
    } while (count_at(State::kWaiting, 0, threads) != 0 && !fault);
    verdict = votes;
  } while (pass(State::kAtBlockBarrier, 0, threads));
  if (abandon_boxes() && !fault) {
    fault = "a block ends while a box is on its way";
  }
}

}  // namespace

void fail(const char* message) {
  fault = message;
  jump_to(scheduler);
}

bool block_barrier(bool vote) {
  votes |= vote;
  yield(State::kAtBlockBarrier);
  return verdict;
}

void warp_barrier() {
  yield(State::kAtWarpBarrier);
}

void let_others_run() {
  yield(State::kWaiting);
}

void note_progress() {
  progressed = true;
}

void numbered_barrier(int number, int threads) {
  const int round = arrivals[number]++ / threads;
  note_progress();
  while (arrivals[number] / threads == round) {
    let_others_run();
  }
}

void check_shared(unsigned address, unsigned size) {
  check_access(reinterpret_cast<uintptr_t>(shared + address), size);
}

void check_registers(const void* address) {
  if (!range_of(stacks, sizeof(stacks)).holds(reinterpret_cast<uintptr_t>(address), 1)) {
    fail("an operand that must be in registers is in memory");
  }
}

void poison(void* target, unsigned long size) {
  check_access(reinterpret_cast<uintptr_t>(target), size);
  std::memset(target, kPoison, size);
}

unsigned long long shuffle(unsigned long long value, int lane) {
  next_offer().value = value;
  warp_barrier();
  return offer_of(lane).value;
}

unsigned ballot(bool vote) {
  shuffle(vote, 0);
  unsigned lanes = 0;
  for (int lane = 0; lane < kWarp; ++lane) {
    lanes |= offer_of(lane).value << lane;
  }
  return lanes;
}

void note_claim() {
  claimed = true;
}

// Whether the threads of the last launch competed for slots, by compare-and-swap.
extern "C" int claimed_slots() {
  return claimed;
}

// The target is poison until the copy lands, which shows a read that is too early or too late.
void queue_copy(void* target, const void* source, unsigned long size) {
  check_aligned_access(target, size);
  if (source) {
    check_aligned_access(source, size);
  }
  poison(target, size);
  current().copies.push_back({target, source, size, current().copy_groups});
}

void close_copy_group() {
  ++current().copy_groups;
}

void finish_copy_groups(int pending) {
  static const char zeros[16] = {};
  std::vector<Copy>& copies = current().copies;
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < current().copy_groups - pending; ++copy) {
    std::memcpy(copy->shared, copy->global ? copy->global : zeros, copy->size);
  }
  copies.erase(copies.begin(), copy);
}

void queue_product(Product product) {
  product.group = current().product_groups;
  current().products.push_back(product);
}

void close_product_group() {
  ++current().product_groups;
}

void finish_product_groups(int pending) {
  std::vector<Product>& products = current().products;
  auto next = products.begin();
  for (; next != products.end() && next->group < current().product_groups - pending; ++next) {
    next->multiply(*next);
  }
  products.erase(products.begin(), next);
  warp_barrier();  // The wait is the whole warp's.
}

void load_matrices(unsigned* words, int count, bool transposed, const void* row) {
  check_aligned_access(row, 16);
  next_offer().row = row;
  warp_barrier();
  const int lane = thread_index.x % kWarp;
  for (int matrix = 0; matrix < count; ++matrix) {
    const auto element = [&](int r, int k) -> unsigned {
      const void* const line = offer_of(8 * matrix + (transposed ? k : r)).row;
      return static_cast<const unsigned short*>(line)[transposed ? r : k];
    };
    words[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
  }
  warp_barrier();  // No lane overwrites a row that another has yet to read.
}

void store_matrices_transposed(void* column, const unsigned* words) {
  check_aligned_access(column, 16);
  std::copy_n(words, 4, next_offer().words);
  warp_barrier();
  const int lane = thread_index.x % kWarp;
  for (int row = 0; row < 8; ++row) {
    const unsigned word = offer_of(4 * row + lane % 8 / 2).words[lane / 8];
    static_cast<unsigned short*>(column)[row] = word >> 16 * (lane % 2);
  }
}

void multiply_fragments(double* products, const double* a, const double* b, int depth) {
  Offer& offer = next_offer();
  std::copy_n(a, 4 * depth, offer.a);
  std::copy_n(b, 2 * depth, offer.b);
  warp_barrier();
  const int quad = thread_index.x % kWarp / 4;
  for (int i = 0; i < 4; ++i) {
    const int column = thread_index.x % 4 * 2 + i % 2;
    products[i] = 0;
    for (int member = 0; member < 4; ++member) {
      const double* const left = offer_of(4 * quad + member).a + i / 2 * depth;
      const double* const right = offer_of(4 * column + member).b;
      for (int k = 0; k < depth; ++k) {
        products[i] += left[k] * right[k] + left[2 * depth + k] * right[depth + k];
      }
    }
  }
}

// Returns a description of the first fault, or null. `ranges` is all that the kernel may touch.
extern "C" const char* launch(const Entry* kernel, void** kernel_arguments, const Range* ranges,
                              int range_count, unsigned blocks, int threads, int shared_bytes,
                              bool backwards) {
  entry = kernel;
  arguments = kernel_arguments;
  shared_base = shared;
  std::fill_n(last_ranges, kSites, Range{});
  accessible = {range_of(stacks, sizeof(stacks)),
                range_of(shared, shared_bytes),
                range_of(&shared_base, sizeof(shared_base)),
                range_of(&thread_index, sizeof(Index)),
                range_of(&block_index, sizeof(Index)),
                range_of(&grid_size, sizeof(Index)),
                range_of(kernel->image_begin, kernel->image_end - kernel->image_begin)};
  accessible.insert(accessible.end(), ranges, ranges + range_count);
  for (; started_fibers < threads; ++started_fibers) {
    start_fiber(started_fibers);
  }

  fault = nullptr;
  claimed = false;
  grid_size.x = blocks;
  for (unsigned turn = 0; turn < blocks && !fault; ++turn) {
    block_index.x = backwards ? blocks - 1 - turn : turn;
    std::memset(shared, kPoison, shared_bytes);
    std::memset(arrivals, 0, sizeof(arrivals));
    for (int thread = 0; thread < threads; ++thread) {
      fibers[thread].copies.clear();
      fibers[thread].copy_groups = 0;
      fibers[thread].products.clear();
      fibers[thread].product_groups = 0;
      fibers[thread].turn = 0;
      states[thread] = State::kReady;
    }
    run_block(threads, backwards);
  }
  if (fault) {
    started_fibers = 0;  // They stopped in the middle of the kernel.
  }
  entry = nullptr;
  return fault;
}

#define DEFINE_HOOKS(kind)                                                   \
  extern "C" void __asan_##kind##N_noabort(uintptr_t address, size_t size) { \
    check_access(address, size);                                             \
  }                                                                          \
  DEFINE_HOOK(kind, 1)                                                       \
  DEFINE_HOOK(kind, 2)                                                       \
  DEFINE_HOOK(kind, 4)                                                       \
  DEFINE_HOOK(kind, 8)                                                       \
  DEFINE_HOOK(kind, 16)
#define DEFINE_HOOK(kind, size)                                      \
  extern "C" void __asan_##kind##size##_noabort(uintptr_t address) { \
    check_access(address, size);                                     \
  }

DEFINE_HOOKS(load)
DEFINE_HOOKS(store)

extern "C" void __ubsan_handle_type_mismatch_v1_abort(void*, void*) {
  fail("misaligned access");
}

}  // namespace emulator
