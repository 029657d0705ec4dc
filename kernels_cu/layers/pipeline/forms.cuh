// The forms that repack.cu can give to an operand's channels. Each has
//
//   Part, kParts                  what one element becomes;
//   Form(scale, limits)           which every thread calls;
//   is_needed()                   which all blocks answer alike;
//   for_each_part(vectors, store) which calls store(part, words) with 16 bytes of each part;
//   finish()                      which every thread calls last.
#pragma once

#include "layers/pipeline/sample_box.cuh"
#include "layers/pipeline/scale.cuh"

namespace cuconv::pipeline {

// cuconv/_layers/algorithms/repacking.py fills this struct.
struct HalfLimits {
  int headroom_bits;  // The greatest magnitude of a sample may be short of the operand's.
  float least;        // Below this, a scaled element's parts would miss the layer's error bound.
};

// 16-bit floats stay as they are, and floats become one or two parts in TF32. With a scale this is
// the fallback, which an operand that fits does not need.
template <typename E, int kPartCount>
struct SameWidth {
  using Element = E;
  using Part = E;
  static constexpr int kParts = kPartCount;
  const Scale* scale;

  __device__ SameWidth(const Scale* scale, HalfLimits) : scale(scale) {}

  __device__ bool is_needed() const {
    return !(scale && scale->fits);
  }

  template <typename Store>
  __device__ __forceinline__ void for_each_part(const Vector16<E>* vectors, Store store) {
    pipeline::for_each_part<kParts, E>(vectors[0], [&](int part, Vector16<E> value) {
      Vector16<unsigned> words;
      memcpy(&words, &value, sizeof(words));
      store(part, words);
    });
  }

  __device__ void finish() const {}
};

// Calls store(part, words) with the high and the low parts of eight floats, in 16 bits.
template <typename Part, typename Split, typename Store>
__device__ __forceinline__ void narrow(const Vector16<float>* vectors, Split split, Store store) {
  Vector16<unsigned> highs, lows;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    float high[2], low[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      split(vectors[word / 2].items[word % 2 * 2 + i], high[i], low[i]);
    }
    highs.items[word] = round_to_word<Part>(high[0], high[1]);
    lows.items[word] = round_to_word<Part>(low[0], low[1]);
  }
  store(0, highs);
  store(1, lows);
}

// Two bfloat16 parts have more digits than TF32, and its range.
struct BFloatPair {
  using Element = float;
  using Part = BFloat16;
  static constexpr int kParts = 2;

  __device__ BFloatPair(const Scale*, HalfLimits) {}

  __device__ bool is_needed() const {
    return true;
  }

  template <typename Store>
  __device__ __forceinline__ void for_each_part(const Vector16<float>* vectors, Store store) {
    narrow<Part>(vectors, split_to_bfloat16, store);
  }

  __device__ void finish() const {}
};

// Two float16 parts of each scaled element. See scale.cuh.
class HalfPair {
 public:
  using Element = float;
  using Part = Half;
  static constexpr int kParts = 2;

  __device__ HalfPair(Scale* scale, HalfLimits limits) : scale_(scale) {
    const Range sampled = scale->range();
    const int wanted = sampled.greatest ? static_cast<int>(sampled.greatest >> 23) - kBias +
                                              limits.headroom_bits - kTopExponent
                                        : 0;
    const int exponent = greater(-kMostExponent, lesser(wanted, kMostExponent));
    factor_ = power_of_two(-exponent);
    inverse_ = power_of_two(exponent);
    least_ = limits.least * inverse_;
    is_hopeful_ = sampled.lies_within(least_, kLimit * inverse_);
    if (blockIdx.x == 0 && threadIdx.x == 0) {
      scale->inverse *= inverse_;
      if (!is_hopeful_) {
        scale->fits = false;
      }
    }
  }

  __device__ bool is_needed() const {
    return is_hopeful_;
  }

  template <typename Store>
  __device__ __forceinline__ void for_each_part(const Vector16<float>* vectors, Store store) {
    const unsigned faint = Range::magnitude_of(kFaint * inverse_);
    const auto split = [&](float whole, float& high, float& low) {
      seen_.include(whole);
      faint_count_ += Range::magnitude_of(whole) - 1 < faint;
      high = convert<float>(convert<Half>(whole * factor_));
      low = (whole * factor_ - high) * kLowScale;
    };
    narrow<Part>(vectors, split, store);
  }

  // Noise has a faint element here and there, whose error is nothing beside its neighbours'. A
  // quiet pixel or channel has many, and whole outputs might be made of those.
  __device__ void finish() const {
    if (sum_of_warp(faint_count_) > kMostFaint || !seen_.lies_within(least_, kLimit * inverse_)) {
      scale_->fits = false;
    }
  }

 private:
  static constexpr int kBias = 127;
  static constexpr int kTopExponent = 14;
  static constexpr int kMostExponent = 60;  // The product of two inverses must be a float.
  static constexpr float kLimit = 65504;
  static constexpr float kFaint = 0x1p-13f;  // Below this the low part is short of digits.
  static constexpr unsigned kMostFaint = 2;

  __device__ static float power_of_two(int exponent) {
    return __uint_as_float((exponent + kBias) << 23);
  }

  Scale* const scale_;
  float factor_;
  float inverse_;
  float least_;
  bool is_hopeful_;
  Range seen_;
  unsigned faint_count_ = 0;
};

}  // namespace cuconv::pipeline
