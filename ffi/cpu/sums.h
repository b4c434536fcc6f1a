// The inner loops of the two gradients, written so that they vectorise in a fixed order.

#pragma once

#include "core/convert.h"

namespace baracuda::cpu {

template <class T>
JB_INLINE void add_into(Accumulator<T>* __restrict sums, const T* __restrict terms,
                        ptrdiff_t size) {
  for (ptrdiff_t i = 0; i < size; ++i) sums[i] += to_accumulator(terms[i]);
}

template <class T>
JB_INLINE void round_into(T* __restrict out, const Accumulator<T>* __restrict sums,
                          ptrdiff_t size) {
  for (ptrdiff_t i = 0; i < size; ++i) out[i] = from_accumulator<T>(sums[i]);
}

// Adds `count` consecutive slices of `size` elements into `sums`. Narrow slices are first added
// many at a time, which fills the vectors and keeps the rounding errors of a long sum small.
template <class T>
JB_INLINE void add_slices_into(Accumulator<T>* sums, const T* slices, int size, int64_t count) {
  constexpr int kLanes = 64;
  const int at_once = kLanes / size;
  if (at_once > 1 && count >= 2 * at_once) {
    Accumulator<T> lanes[kLanes] = {};
    for (; count >= at_once; count -= at_once, slices += at_once * size) {
      add_into(lanes, slices, at_once * size);
    }
    for (int i = 0; i < at_once; ++i) add_into(sums, lanes + i * size, size);
  }
  for (; count > 0; --count, slices += size) add_into(sums, slices, size);
}

}  // namespace baracuda::cpu
