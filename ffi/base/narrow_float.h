// The floats narrower than float32, and their conversions to and from it.
//
// The device has instructions for these. The host versions have no branches, so that they
// vectorise, and they need the default floating-point mode.

#pragma once

#include "base/portable.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif

namespace baracuda {

template <int kExponent, int kMantissa, bool kInfinity>
struct NarrowFloat {
  using Storage = Bits<(1 + kExponent + kMantissa) / 8>;
  static constexpr int kMantissaBits = kMantissa;
  static constexpr int kBias = (1 << (kExponent - 1)) - 1;
  static constexpr uint32_t kSign = 1u << (kExponent + kMantissa);
  static constexpr uint32_t kNaN = kSign - 1;
  // What follows the largest finite magnitude: infinity, or NaN in a format without one.
  static constexpr uint32_t kOverflow = kInfinity ? kSign - (1u << kMantissa) : kNaN;
  static constexpr bool kHasInfinity = kInfinity;

  Storage bits;
};

using Float8E4M3FN = NarrowFloat<4, 3, false>;
using Float8E5M2 = NarrowFloat<5, 2, true>;
using Float16 = NarrowFloat<5, 10, true>;
using BFloat16 = NarrowFloat<8, 7, true>;

template <class T>
concept Narrow = requires { T::kMantissaBits; };

JB_INLINE float power_of_two(int exponent) { return bit_cast<float>((127 + exponent) << 23); }

template <Narrow T>
JB_INLINE float widen(T value) {
  const uint32_t bits = value.bits;
  if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<float>(bits << 16);
  } else {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<T, Float8E4M3FN>) {
      return __half2float(__half(__nv_cvt_fp8_to_halfraw(value.bits, __NV_E4M3)));
    } else {  // An e5m2 is the upper byte of a float16.
      return __half2float(__ushort_as_half(bits << (sizeof(T) == 1 ? 8 : 0)));
    }
#else
    const uint32_t magnitude = bits & T::kNaN;
    const uint32_t aligned = magnitude << (23 - T::kMantissaBits);
    // Multiplying corrects the bias and normalises a subnormal at once.
    const float finite = bit_cast<float>(aligned) * power_of_two(127 - T::kBias);
    const uint32_t special = magnitude >= T::kOverflow ? aligned | 0x7f800000u : 0;
    const uint32_t sign = (bits & T::kSign) << (32 - 8 * sizeof(T));
    return bit_cast<float>(bit_cast<uint32_t>(finite) | special | sign);
#endif
  }
}

// Rounds to nearest, ties to even.
template <Narrow T>
JB_INLINE T narrow(float value) {
  using Storage = typename T::Storage;
#ifdef __CUDA_ARCH__
  // The two-element conversions have the higher throughput, even with one element unused.
  if constexpr (std::is_same_v<T, BFloat16>) {
    return {__bfloat16_as_ushort(__floats2bfloat162_rn(value, 0).x)};
  } else if constexpr (std::is_same_v<T, Float16>) {
    return {__half_as_ushort(__floats2half2_rn(value, 0).x)};
  } else {
    // The instruction always saturates, so an overflow is one step further.
    const bool overflows = T::kHasInfinity ? fabsf(value) >= 61440.0f : fabsf(value) > 464.0f;
    constexpr auto kFormat = T::kHasInfinity ? __NV_E5M2 : __NV_E4M3;
    return {Storage(__nv_cvt_float_to_fp8(value, __NV_SATFINITE, kFormat) + overflows)};
  }
#else
  constexpr int kDrop = 23 - T::kMantissaBits;
  const uint32_t bits = bit_cast<uint32_t>(value);
  const int32_t magnitude = bits & 0x7fffffff;
  const uint32_t half_to_even = (1u << (kDrop - 1)) - 1 + (bits >> kDrop & 1);
  uint32_t rounded = (magnitude + half_to_even - ((127u - T::kBias) << 23)) >> kDrop;
  if constexpr (T::kBias < 127) {
    // Next to this number, float32 has the spacing of the target's subnormals.
    const float anchor = power_of_two(1 - T::kBias + kDrop);
    const uint32_t subnormal =
        bit_cast<uint32_t>(bit_cast<float>(magnitude) + anchor) - bit_cast<uint32_t>(anchor);
    rounded = magnitude < (128 - T::kBias) << 23 ? subnormal : least(rounded, T::kOverflow);
  }
  rounded = magnitude > 0x7f800000 ? T::kNaN : rounded;
  return {Storage(rounded | (bits >> (32 - 8 * sizeof(T)) & T::kSign))};
#endif
}

}  // namespace baracuda
