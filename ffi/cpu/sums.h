// The inner loops of the two gradients, written so that they vectorise in a fixed order.

#pragma once

#include <span>

#include "base/convert.h"
#include "cpu/widen.h"

namespace baracuda::cpu {

template <class T>
JB_INLINE void to_accumulators(const T* __restrict terms, Accumulator<T>* __restrict out,
                               ptrdiff_t size) {
  if constexpr (WidenedInBulk<T>) {
    widen_all(terms, out, size);
  } else {
    for (ptrdiff_t i = 0; i < size; ++i) out[i] = to_accumulator(terms[i]);
  }
}

template <class T>
JB_INLINE void add_into(Accumulator<T>* __restrict sums, const T* __restrict terms,
                        ptrdiff_t size) {
  if constexpr (WidenedInBulk<T>) {
    for (; size >= kWidenedTogether; size -= kWidenedTogether) {
      float widened[kWidenedTogether];
      widen_all(terms, widened, kWidenedTogether);
      for (float term : widened) *sums++ += term;
      terms += kWidenedTogether;
    }
  }
  for (ptrdiff_t i = 0; i < size; ++i) sums[i] += to_accumulator(terms[i]);
}

// A core that reads this many places by turns gets nearly twice the bandwidth that one gives.
inline constexpr int kStreams = 4;

// Equals `add_into` for each of `streams` in order, and reads them side by side.
template <class T>
JB_INLINE void add_streams_into(Accumulator<T>* sums, std::span<const std::span<const T>> streams) {
  // Two cache lines, which prefetchers fetch as a pair.
  constexpr size_t kTurn = 128 / sizeof(T);
  const size_t shortest = std::ranges::min(streams, {}, &std::span<const T>::size).size();
  size_t done = 0;
  for (; done + kTurn <= shortest; done += kTurn) {
    for (const auto stream : streams) add_into(sums + done, stream.data() + done, kTurn);
  }
  for (const auto stream : streams)
    add_into(sums + done, stream.data() + done, stream.size() - done);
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
