// A reducer says how terms combine, so that one kernel serves any reduction. It has:
//
//   Term, State      the element type, and the type to which a term is widened, exactly
//   identity()       the state of no terms
//   combine(a, b)    an associative and commutative operation on states, or on the compiler's
//                    vectors of them
//   finish(state)    the result, rounded once to a `Term`
//   empty()          `finish(identity())` as a constant. As a term it changes no state.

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

  JB_INLINE static State identity() { return 0; }
  template <class States>
  JB_INLINE static States combine(States a, States b) {
    return a + b;
  }
  JB_INLINE static Term finish(State state) { return from_accumulator<T>(state); }
  JB_INLINE static Term empty() { return {}; }
};

// Calls `visit` with the reducer that adds elements of a real `dtype`. A sum that wraps has the
// same bits whatever the sign, so integers of one width share the unsigned one.
template <class Visit>
void visit_sum(DType dtype, Visit&& visit) {
  const auto with_term = [&]<class T>(T) { visit(SumOf<T>{}); };
  is_integer(dtype) ? visit_width<8>(width_of(dtype), with_term) : visit_float(dtype, with_term);
}

}  // namespace baracuda
