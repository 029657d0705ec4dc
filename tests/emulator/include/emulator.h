// CUDA's keywords and built-ins for g++, so that kernel files compile unchanged.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __grid_constant__
#define __launch_bounds__(...)

namespace emulator {

struct Index {
  unsigned x;
};

struct Barrier {
  unsigned parity : 1;
  unsigned arrivals : 15;
  unsigned missing : 16;
  int bytes;
};

// Filled in by tensor_map.py.
struct TensorMap {
  const char* first;
  long strides[4];
  int shape[5];
  int box[5];
  int steps[5];
  int itemsize;
  int tf32;
  int pixels;  // Only an im2col map has these, and the bounds of its windows' corners.
  short lower[4];
  short upper[4];
};

// As on a GPU, the swizzle acts on the bits of the address.
constexpr unsigned swizzled(unsigned address, unsigned row_bytes) {
  return address ^ address / 128 * 16 % row_bytes;
}

// Implemented in tma.cpp.
void arrive(Barrier& barrier, unsigned bytes);
void wait_for_round(Barrier& barrier, unsigned parity);
void queue_box(unsigned target, const TensorMap& map, const int* corner, const int* tap,
               Barrier& barrier);

// Implemented in runtime.cpp.
extern Index thread_index;
extern Index block_index;
extern Index grid_size;
extern unsigned char* shared_base;
bool block_barrier(bool vote);
void warp_barrier();
void let_others_run();
void numbered_barrier(int number, int threads);
unsigned long long shuffle(unsigned long long value, int lane);
unsigned ballot(bool vote);
void note_claim();
void check_shared(unsigned address, unsigned size);
void check_registers(const void* address);
void fail(const char* message);
void queue_copy(void* shared, const void* global, unsigned long size);  // Zeros, from null.
void close_copy_group();
void finish_copy_groups(int pending);
struct Product {
  void (*multiply)(const Product&);
  float* sums;
  unsigned long long left;
  unsigned long long right;
  bool adding;
  unsigned rows[2][8];  // This thread's two, if they come from registers and `left` is zero.
  int group;
};
void queue_product(Product product);
void close_product_group();
void finish_product_groups(int pending);
// The warp's collective operations. `a` and `b` are fragments, with `depth` elements to a word.
void load_matrices(unsigned* words, int count, bool transposed, const void* row);
void store_matrices_transposed(void* column, const unsigned* words);
void multiply_fragments(double* products, const double* a, const double* b, int depth);

// What the runtime knows of one compiled kernel.
struct Entry {
  void (*call)(void** arguments);
  const char* image_begin;  // The library's own memory, which holds the kernel's constants.
  const char* image_end;
  int argument_count;
  int argument_sizes[32];  // Negative for a pointer.
};

template <typename T>
constexpr int kArgumentSize = sizeof(T);
template <typename T>
constexpr int kArgumentSize<T*> = -1;

template <int... kIndices>
struct Indices {};

template <typename... Arguments, int... kIndices>
void unpack(void (*kernel)(Arguments...), void** arguments, Indices<kIndices...>) {
  kernel(*static_cast<Arguments*>(arguments[kIndices])...);
}

// The type of a kernel's parameter, for the checks of its fields that build.py writes.
template <int kIndex, typename Kernel>
struct ParameterOf;
template <typename First, typename... Others>
struct ParameterOf<0, void (*const)(First, Others...)> {
  using Type = First;
};
template <int kIndex, typename First, typename... Others>
struct ParameterOf<kIndex, void (*const)(First, Others...)>
    : ParameterOf<kIndex - 1, void (*const)(Others...)> {};
template <int kIndex, typename Kernel>
using Parameter = typename ParameterOf<kIndex, Kernel>::Type;

#define CHECK_FIELD(S, field, offset, size)                                         \
  static_assert(__builtin_offsetof(S, field) == offset && sizeof(S::field) == size, \
                "the host fills " #field " at another offset or size")

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

template <auto kKernel, typename... Arguments>
Entry describe(void (*)(Arguments...)) {
  using All = Indices<__integer_pack(int{sizeof...(Arguments)})...>;
  const auto call = [](void** arguments) { unpack(kKernel, arguments, All{}); };
  return {call, __ehdr_start, _end, sizeof...(Arguments), {kArgumentSize<Arguments>...}};
}

}  // namespace emulator

#define threadIdx emulator::thread_index
#define blockIdx emulator::block_index
#define gridDim emulator::grid_size

inline void __syncthreads() {
  emulator::block_barrier(false);
}

inline int __syncthreads_or(int vote) {
  return emulator::block_barrier(vote);
}

inline void __syncwarp() {
  emulator::warp_barrier();
}

template <typename T>
inline T __shfl_sync(unsigned, T value, int lane) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  bits = emulator::shuffle(bits, lane % 32);
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
inline T __shfl_xor_sync(unsigned lanes, T value, int bits) {
  return __shfl_sync(lanes, value, threadIdx.x % 32 ^ bits);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  return emulator::ballot(vote);
}

// No other fiber runs in the middle of these.
template <typename T>
inline T atomicAdd(T* address, T value) {
  return (*address += value) - value;
}

template <typename T>
inline T atomicMax(T* address, T value) {
  const T old = *address;
  *address = old < value ? value : old;
  return old;
}

template <typename T>
inline T atomicCAS(T* address, T expected, T value) {
  emulator::note_claim();
  const T old = *address;
  *address = old == expected ? value : old;
  return old;
}

inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned long long>(a) * b >> 32;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) << shift >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> shift % 32;
}

template <typename R>
inline R fabs(R value) {
  return __builtin_fabs(value);
}

// Kernels call this only where the product is exact.
template <typename R>
inline R fma(R a, R b, R c) {
  return a * b + c;
}

template <typename R>
inline R fmax(R first, R second) {
  return first < second ? second : first;
}

template <typename R>
inline R rsqrt(R value) {
  return 1 / __builtin_sqrt(value);
}

inline void sincospi(double half_turns, double* sine, double* cosine) {
  const long double angle = 3.14159265358979323846264L * half_turns;
  *sine = __builtin_sinl(angle);
  *cosine = __builtin_cosl(angle);
}

inline void sincospif(float half_turns, float* sine, float* cosine) {
  *sine = __builtin_sin(3.141592653589793 * half_turns);
  *cosine = __builtin_cos(3.141592653589793 * half_turns);
}

#define __uint_as_float(bits) __builtin_bit_cast(float, static_cast<unsigned>(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define __longlong_as_double(bits) __builtin_bit_cast(double, static_cast<long long>(bits))
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)
#define __popc __builtin_popcount
#define __clz(bits) ((bits) ? __builtin_clz(bits) : 32)
#define __ffs __builtin_ffs
#define copysignf __builtin_copysignf
#define erfc __builtin_erfc
#define exp __builtin_exp
#define __expf __builtin_expf
#define __fdividef(a, b) ((a) / (b))
#define isfinite __builtin_isfinite
#define llrint __builtin_llrint
#define round __builtin_round
#define rint __builtin_rint
#define sqrt __builtin_sqrt
