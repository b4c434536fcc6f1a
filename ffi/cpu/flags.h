// Turns arrays of booleans into bit masks and counts.

#pragma once

#include "base/portable.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace baracuda::cpu {

inline constexpr int kWordBits = 64;

// Packs kWordBits bytes that are 0 or 1 into bits. Those from `count` on are ignored.
JB_INLINE uint64_t pack_flags(const uint8_t* flags, int count) {
  uint64_t word = 0;
#ifdef __SSE2__
  for (int i = 0; i < kWordBits; i += 16) {
    const __m128i sixteen = _mm_loadu_si128(reinterpret_cast<const __m128i*>(flags + i));
    word |= uint64_t(_mm_movemask_epi8(_mm_slli_epi64(sixteen, 7))) << i;
  }
#else
  static_assert(std::endian::native == std::endian::little);
  for (int i = 0; i < kWordBits; i += 8) {
    uint64_t eight;
    memcpy(&eight, flags + i, 8);
    word |= ((eight & 0x0101010101010101) * 0x0102040810204080 >> 56) << i;
  }
#endif
  return word & ~uint64_t{0} >> (kWordBits - count);
}

inline int count_flags(const uint8_t* flags, int64_t count) {
  // A sum of bytes vectorises best in a byte, which holds so many whole vectors' worth.
  constexpr int kSummed = 224;
  int total = 0;
  for (; count >= kSummed; count -= kSummed, flags += kSummed) {
    uint8_t sum = 0;
    for (int i = 0; i < kSummed; ++i) sum += flags[i];
    total += sum;
  }
  for (int i = 0; i < count; ++i) total += flags[i];
  return total;
}

}  // namespace baracuda::cpu
