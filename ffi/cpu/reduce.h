// The inner loops of reductions, written so that they vectorise in a fixed order. `R` is a reducer.

#pragma once

#include <functional>
#include <span>

#include "base/reducers.h"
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

// Combines each state with its term, which may itself be a state. `lift` makes one of it.
template <class R, class T, class Lift = std::identity>
JB_INLINE void combine_into(typename R::State* __restrict states, const T* __restrict terms,
                            ptrdiff_t size, Lift lift = {}) {
  if constexpr (WidenedInBulk<T>) {
    for (; size >= kWidenedTogether; size -= kWidenedTogether) {
      float widened[kWidenedTogether];
      widen_all(terms, widened, kWidenedTogether);
      for (int i = 0; i < kWidenedTogether; ++i)
        states[i] = R::combine(states[i], lift(widened[i]));
      states += kWidenedTogether;
      terms += kWidenedTogether;
    }
  }
  for (ptrdiff_t i = 0; i < size; ++i) {
    states[i] = R::combine(states[i], lift(to_accumulator(terms[i])));
  }
}

// A core that reads this many places by turns gets nearly twice the bandwidth that one gives.
inline constexpr int kStreams = 4;

// Equals `combine_into` for each of `streams` in order, and reads them side by side.
template <class R, class T = typename R::Term>
JB_INLINE void combine_streams_into(typename R::State* states,
                                    std::span<const std::span<const T>> streams) {
  // Two cache lines, which prefetchers fetch as a pair.
  constexpr size_t kTurn = 128 / sizeof(T);
  const size_t shortest = std::ranges::min(streams, {}, &std::span<const T>::size).size();
  size_t done = 0;
  for (; done + kTurn <= shortest; done += kTurn) {
    for (const auto stream : streams) combine_into<R>(states + done, stream.data() + done, kTurn);
  }
  for (const auto stream : streams) {
    combine_into<R>(states + done, stream.data() + done, stream.size() - done);
  }
}

template <class R>
JB_INLINE void finish_into(typename R::Term* __restrict out,
                           const typename R::State* __restrict states, ptrdiff_t size) {
  for (ptrdiff_t i = 0; i < size; ++i) out[i] = R::finish(states[i]);
}

}  // namespace baracuda::cpu
