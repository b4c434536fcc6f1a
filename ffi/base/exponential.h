// The elementary functions, as far as a softmax and a log-sum-exp need them.

#pragma once

#include <cmath>

#include "base/portable.h"

namespace baracuda {

// A subnormal result is zero. NaN passes through.
JB_INLINE float exp_of_negative(float x) {
  constexpr float kLog2OfE = 1.44269504f;
#ifdef __CUDA_ARCH__
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * kLog2OfE));
  return power;
#else
  // The standard library's does not vectorise. This is 2^n e^r, with r within half of log(2) and
  // e^r as its Taylor series. The high part of log(2) is short enough for an exact product with n.
  constexpr float kLogOf2High = 0.693359375f, kLogOf2Low = -2.12194440e-4f, kLeast = -87.3f;
  // Adding this rounds to an integer, and leaves that in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  const float rounded = x * kLog2OfE + kRounder, n = rounded - kRounder;
  const float r = x - n * kLogOf2High - n * kLogOf2Low, square = r * r;
  const float high = (1.f / 24 + r * (1.f / 120)) + square * (1.f / 720 + r * (1.f / 5040));
  const float series = 1 + (r + square * ((0.5f + r * (1.f / 6)) + square * high));
  const float power = series * bit_cast<float>((bit_cast<uint32_t>(rounded) + 127) << 23);
  return x < kLeast ? 0 : power;
#endif
}

JB_INLINE double exp_of_negative(double x) { return exp(x); }

// For a sum of such powers. On the device it is off by up to 4e-7, or by three steps of the result.
JB_INLINE float logarithm(float x) {
#ifdef __CUDA_ARCH__
  float exponent;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(exponent) : "f"(x));
  return exponent * 0.693147181f;
#else
  return std::log(x);
#endif
}

JB_INLINE double logarithm(double x) { return log(x); }

// The same, to one step.
template <class Float>
JB_INLINE Float reciprocal(Float x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Float, float>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return 1 / x;
}

}  // namespace baracuda
