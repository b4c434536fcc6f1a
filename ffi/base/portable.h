// Small functions for code that is compiled for both the host and the device.

#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define JB_INLINE __host__ __device__ __forceinline__
#else
#define JB_INLINE inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define JB_UNROLL _Pragma("unroll")
#define JB_NO_UNROLL _Pragma("unroll 1")
#else
#define JB_UNROLL
#define JB_NO_UNROLL
#endif

namespace baracuda {

// The widest access to memory.
inline constexpr int kVectorBytes = 16;

struct alignas(kVectorBytes) Vector {
  uint32_t word[4];
};

// The plain type of a given size: what an element is to code that only moves it.
template <int kBytes>
using Bits = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 8, uint64_t, Vector>>>>;

template <class To, class From>
JB_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Unlike std::min and std::max these take values, so device code can pass them constants.
template <class T>
JB_INLINE constexpr T least(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}

template <class T>
JB_INLINE constexpr T most(T a, std::type_identity_t<T> b) {
  return a < b ? b : a;
}

template <class T>
JB_INLINE constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return (a + b - 1) / b;
}

template <class T>
JB_INLINE constexpr T round_up(T a, std::type_identity_t<T> b) {
  return ceil_div(a, b) * b;
}

// How many bytes `pointer` lies past a vector boundary.
JB_INLINE int phase_of(const void* pointer) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(pointer) % kVectorBytes);
}

// The widest power of two, up to a vector, that divides all of the sizes and addresses.
template <class... T>
int common_alignment(T... values) {
  return 1 << std::countr_zero((uintptr_t{kVectorBytes} | ... | uintptr_t(values)));
}

// Divides numbers below 2^31 by a fixed divisor, with a multiplication and a shift.
struct Divider {
  uint32_t divisor = 1;
  uint32_t multiplier = 1;
  uint32_t shift = 0;

  Divider() = default;
  JB_INLINE explicit Divider(int64_t by)
      : divisor(static_cast<uint32_t>(most(by, 1))), shift(std::bit_width(divisor - 1)) {
    const uint64_t excess = (uint64_t{1} << shift) - divisor;
    multiplier = static_cast<uint32_t>((excess << 32) / divisor + 1);
  }

  JB_INLINE uint32_t divide(uint32_t n) const {
    return (static_cast<uint32_t>(uint64_t{n} * multiplier >> 32) + n) >> shift;
  }

  // Returns `n` modulo the divisor, and leaves the quotient in `n`.
  JB_INLINE uint32_t take_digit(uint32_t& n) const {
    const uint32_t quotient = divide(n);
    const uint32_t digit = n - quotient * divisor;
    n = quotient;
    return digit;
  }
};

}  // namespace baracuda
