// The rules of `cast`.

#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include "base/dtype.h"

namespace baracuda {

// Rounding to odd marks an inexact result in its last bit. A second rounding, to at least two
// bits fewer, then gives what a single rounding would have.
JB_INLINE float round_to_odd_float(double value) {
  const float nearest = static_cast<float>(value);
  const double back = nearest;
  const uint32_t toward_zero = bit_cast<uint32_t>(nearest) - (fabs(back) > fabs(value));
  return bit_cast<float>(toward_zero | (back != value));
}

// Rounds an integer to odd, to no more digits than the float of its width holds.
template <class T>
JB_INLINE T round_to_odd_integer(T value) {
  using Unsigned = std::make_unsigned_t<T>;
  constexpr int kDigits = sizeof(T) == 4 ? 24 : 53;
  constexpr Unsigned kLow = (Unsigned{1} << (8 * sizeof(T) - kDigits)) - 1;
  constexpr Unsigned kExact = Unsigned{1} << kDigits;
  const Unsigned bits = value;
  const bool fits = std::is_signed_v<T> ? bits + kExact < 2 * kExact : bits < kExact;
  return fits ? value : static_cast<T>((bits | ((bits & kLow) + kLow)) & ~kLow);
}

// Converts values of one type to another. Saturation is a pair of bounds, not a second kernel.
template <class From, class To>
class Converter {
  // The native type that holds every `From`.
  using Value = std::conditional_t<Narrow<From>, float, From>;
  // The type in which the bounds apply.
  using Bound = std::conditional_t<Narrow<To>, float, Value>;
  using Limits = std::numeric_limits<Bound>;

 public:
  explicit Converter(bool saturate) {
    if constexpr (std::is_floating_point_v<Bound>) {
      high_ = Limits::infinity();
      if constexpr (Narrow<To>) {
        if (saturate) high_ = widen(To{To::kOverflow - 1});
      } else if constexpr (std::is_floating_point_v<To>) {
        // A wider target's bound is beyond `Bound`, and is applied after the conversion.
        if (saturate && sizeof(To) <= sizeof(Bound)) high_ = Bound(std::numeric_limits<To>::max());
      }
      low_ = -high_;
    } else if constexpr (std::is_integral_v<To>) {
      using Target = std::numeric_limits<To>;
      low_ = saturate && std::cmp_less(Limits::min(), Target::min()) ? Bound(Target::min())
                                                                     : Limits::min();
      high_ = saturate && std::cmp_greater(Limits::max(), Target::max()) ? Bound(Target::max())
                                                                         : Limits::max();
    }
    saturate_ = saturate;
  }

  JB_INLINE To operator()(From from) const {
    Value value;
    if constexpr (Narrow<From>) {
      value = widen(from);
    } else {
      value = from;
    }

    if constexpr (std::is_same_v<To, Bool>) {
      return {value != 0};
    } else if constexpr (Narrow<To>) {
      return narrow<To>(clamp(to_odd_float(value)));
    } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Value>) {
      return truncate(value);
    } else if constexpr (std::is_floating_point_v<To> && std::is_integral_v<Value>) {
      return static_cast<To>(value);
    } else if constexpr (std::is_same_v<To, double> && std::is_same_v<Value, float>) {
      const double high = saturate_ ? std::numeric_limits<double>::max() : HUGE_VAL;
      return most(least(double{value}, high), -high);
    } else {
      return static_cast<To>(clamp(value));
    }
  }

 private:
  // NaN fails both comparisons and passes through.
  JB_INLINE Bound clamp(Bound value) const { return most(least(value, high_), low_); }

  JB_INLINE static float to_odd_float(Value value) {
    if constexpr (std::is_same_v<Value, double>) {
      return round_to_odd_float(value);
    } else if constexpr (sizeof(Value) == 8) {
      return round_to_odd_float(static_cast<double>(round_to_odd_integer(value)));
    } else if constexpr (sizeof(Value) == 4 && std::is_integral_v<Value>) {
      return static_cast<float>(round_to_odd_integer(value));
    } else {
      return static_cast<float>(value);
    }
  }

  JB_INLINE static To truncate(Value value) {
    using Target = std::numeric_limits<To>;
    constexpr Value kLow = static_cast<Value>(Target::min());
    // The maximum, or the power of two above it where `Value` cannot hold that.
    constexpr Value kHigh = static_cast<Value>(Target::max());
    const Value number = value == value ? most(value, kLow) : 0;
    if constexpr (sizeof(To) < 4) {
      return static_cast<To>(static_cast<int32_t>(least(number, kHigh)));
    } else {
      const To inside = static_cast<To>(number < kHigh ? number : 0);
      return number < kHigh ? inside : Target::max();
    }
  }

  Bound low_{};
  Bound high_{};
  bool saturate_;
};

}  // namespace baracuda
