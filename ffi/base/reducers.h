// A reducer says how terms combine, so that one kernel serves any reduction. It has:
//
//   Term, State, Result    the types of an element, of what stands for several, and of the answer
//   identity()             the state of no terms
//   neutral()              a term that changes no result
//   lift(term, place)      the state of one term, which comes widened to its accumulator. It is
//                          only ever combined into a state that began as the identity.
//   combine(a, b)          an associative operation on states. If they are numbers, it also takes
//                          the compiler's vectors of them.
//   finish(state, count)   the result of that many terms, rounded once
//
// `lift` and `finish` may read the reducer's fields, so one compiled kernel serves, say, both the
// minimum and the maximum of all dtypes of one width.

#pragma once

#include "base/dtype.h"

namespace baracuda {

// Narrow integers are widened to a word, and keep their sign.
template <class T>
using Accumulator = std::conditional_t<
    Narrow<T>, float,
    std::conditional_t<(sizeof(T) >= 4), T,
                       std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>>;

constexpr int accumulator_bytes(DType real) { return most(width_of(real), 4); }

template <class T>
JB_INLINE Accumulator<T> to_accumulator(T value) {
  if constexpr (Narrow<T>) {
    return widen(value);
  } else {
    return value;
  }
}

template <class T>
JB_INLINE T from_accumulator(Accumulator<T> state) {
  if constexpr (Narrow<T>) {
    return narrow<T>(state);
  } else {
    return static_cast<T>(state);
  }
}

template <class T>
struct SumOf {
  static_assert(!(std::is_integral_v<T> && std::is_signed_v<T>), "a sum has to wrap");
  using Term = T;
  using State = Accumulator<T>;
  using Result = T;

  JB_INLINE static State identity() { return 0; }
  static Term neutral() { return {}; }
  JB_INLINE static State lift(State term, int /*place*/) { return term; }
  template <class States>
  JB_INLINE static States combine(States a, States b) {
    return a + b;
  }
  JB_INLINE static Result finish(State state, int /*count*/ = 0) {
    return from_accumulator<T>(state);
  }
};

// Calls `visit` with the reducer that adds elements of a real `dtype`. A sum that wraps has the
// same bits whatever the sign, so integers of one width share the unsigned one.
template <class Visit>
void visit_sum(DType dtype, Visit&& visit) {
  const auto with_term = [&]<class T>(T) { visit(SumOf<T>{}); };
  is_integer(dtype) ? visit_width<8>(width_of(dtype), with_term) : visit_float(dtype, with_term);
}

}  // namespace baracuda
