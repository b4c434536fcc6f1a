// The steps of a bitonic sorting network on items that fit in registers. An item may be a vector.
//
// Level `n` merges sorted stretches of 2^(n-1) items into stretches of 2^n. It first orders each
// item with its mirror image in the stretch, then with those at each lower power of two apart. The
// smaller always goes first, so a network that stops early has sorted each stretch by itself.

#pragma once

#include "base/portable.h"

namespace baracuda {

template <class T>
JB_INLINE void order_pair(T& first, T& second) {
  const T low = second < first ? second : first;
  second = second < first ? first : second;
  first = low;
}

// Orders each item with the one whose index differs in the bits of `kMask`.
template <int kMask, class T, int kSize>
JB_INLINE void order_pairs(T (&items)[kSize]) {
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) {
    if (i < (i ^ kMask)) order_pair(items[i], items[i ^ kMask]);
  }
}

// The steps of a level from `kDistance` apart down to neighbours.
template <int kDistance, class T, int kSize>
JB_INLINE void finish_level(T (&items)[kSize]) {
  if constexpr (kDistance > 0) {
    order_pairs<kDistance>(items);
    finish_level<kDistance / 2>(items);
  }
}

// Sorts each stretch of `length` items, or all of them if they are fewer.
template <int kLength = 2, class T, int kSize>
JB_INLINE void sort_stretches(T (&items)[kSize], int length) {
  if constexpr (kLength <= kSize) {
    if (length < kLength) return;
    order_pairs<kLength - 1>(items);
    finish_level<kLength / 4>(items);
    sort_stretches<2 * kLength>(items, length);
  }
}

}  // namespace baracuda
