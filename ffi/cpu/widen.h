// Widens narrow floats in bulk, by instruction where the processor has one.

#pragma once

#include "base/narrow_float.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace baracuda::cpu {

// Whether `widen_all` and a loop over its floats are faster than widening inside that loop.
#ifdef __F16C__
template <class T>
concept WidenedInBulk = std::is_same_v<T, Float16> || std::is_same_v<T, Float8E5M2>;
#else
template <class T>
concept WidenedInBulk = false;
#endif

// The floats that one instruction makes.
inline constexpr ptrdiff_t kWidenedTogether = 8;

template <Narrow T>
JB_INLINE void widen_all(const T* __restrict values, float* __restrict out, ptrdiff_t size) {
  ptrdiff_t i = 0;
#ifdef __F16C__
  if constexpr (WidenedInBulk<T>) {
    for (; i + kWidenedTogether <= size; i += kWidenedTogether) {
      __m128i halves = {};
      memcpy(&halves, values + i, kWidenedTogether * sizeof(T));
      // An e5m2 is the upper byte of a float16.
      if constexpr (sizeof(T) == 1) halves = _mm_unpacklo_epi8(_mm_setzero_si128(), halves);
      _mm256_storeu_ps(out + i, _mm256_cvtph_ps(halves));
    }
  }
#endif
  for (; i < size; ++i) out[i] = widen(values[i]);
}

}  // namespace baracuda::cpu
