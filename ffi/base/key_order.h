// Orders and compares keys by their bits, with their dtype given at run time.

#pragma once

#include "base/equality.h"

namespace baracuda {

// A key is held in an unsigned `Word` of its own width or more, widened with zeros.
struct KeyOrder {
  Equality equality;
  // A key's top bit, or zero if it has no sign.
  uint64_t sign;

  // An unsigned integer of the key's width that sorts as `unique` does. Both zeros have one, and so
  // have all NaNs: the largest.
  template <bool kFloat, class Word>
  JB_INLINE Word ordinal(Word key) const {
    const Word top = Word(sign);
    if constexpr (!kFloat) return key ^ top;
    const Word magnitude = key & (top - 1);
    if (magnitude > Word(equality.infinity)) return top | (top - 1);
    return key & top ? top - magnitude : top + magnitude;
  }

  template <class Word>
  JB_INLINE Word ordinal(Word key) const {
    return equality.is_float ? ordinal<true>(key) : ordinal<false>(key);
  }

  // Whether the keys that have this ordinal differ even from each other.
  template <class Word>
  JB_INLINE bool is_unequal(Word ordinal) const {
    return equality.is_float && !equality.equal_nan && ordinal == Word(sign | (sign - 1));
  }

  template <class Word>
  JB_INLINE bool are_equal(Word a, Word b) const {
    if (!equality.is_float) return a == b;
    return ordinal<true>(a) == ordinal<true>(b) && !is_unequal(ordinal<true>(a));
  }
};

}  // namespace baracuda
