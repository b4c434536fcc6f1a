// The reducers that add exponentials: those of the log-sum-exp, the softmax and its derivative.

#pragma once

#include <limits>

#include "base/exponential.h"
#include "ops/segments/reducers.h"

namespace baracuda {

template <class Float>
JB_INLINE Float larger_or_nan(Float a, Float b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Float, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return b != b ? b : most(a, b);
}

// Brings two sums of exponentials to the larger of their maxima, as in Milakov and Gimelshein's
// online softmax.
template <class Float>
struct Rescaling {
  Float max, factor;
  bool first_leads;

  JB_INLINE Rescaling(Float first, Float second)
      : max(larger_or_nan(first, second)),
        factor(exp_of_negative(-std::abs(first - second))),
        first_leads(first >= second) {}

  JB_INLINE Float add(Float first, Float second) const {
#ifdef __CUDA_ARCH__
    return first_leads ? first + second * factor : second + first * factor;
#else
    // Choosing between the operands takes fewer operations, and no branch.
    return first * (first_leads ? 1 : factor) + second * (first_leads ? factor : 1);
#endif
  }
};

template <class State, int kCount>
JB_INLINE auto largest_max(const State& state, const State (&terms)[kCount]) {
  auto max = state.max;
  JB_UNROLL
  for (const State& term : terms) max = larger_or_nan(max, term.max);
  return max;
}

// What turns exp(term - max) into a softmax. A segment of only -inf gets zeros.
template <class Float>
JB_INLINE Float softmax_scale(Float max, Float sum) {
  return max == INFINITY ? NAN : sum == 0 ? 0 : reciprocal(sum);
}

// Its `normaliser` and `apply` make a softmax of a segment's state and each of its terms.
template <class T>
struct LogSumExpOf {
  using Term = T;
  using Result = T;
  using Float = Accumulator<T>;
  // The sum of exp(term - max). That maximum is never -inf, so no difference of two is NaN.
  struct alignas(2 * sizeof(Float)) State {
    Float max, sum;
  };

  JB_INLINE static State identity() { return {std::numeric_limits<Float>::lowest(), 0}; }
  static T neutral() { return from_accumulator<T>(-INFINITY); }
  JB_INLINE static State lift(Float term, int /*place*/) { return {term, 1}; }
  JB_INLINE static State combine(State a, State b) {
    const Rescaling<Float> both(a.max, b.max);
    return {both.max, both.add(a.sum, b.sum)};
  }
  // Finding the maximum first leaves nothing to choose.
  template <int kCount>
  JB_INLINE static State combine_all(State state, const State (&terms)[kCount]) {
    const Float max = largest_max(state, terms);
    Float sum = state.sum * exp_of_negative(state.max - max);
    JB_UNROLL
    for (const State& term : terms) sum += exp_of_negative(term.max - max);
    return {max, sum};
  }
  JB_INLINE static Result finish(State state, int /*count*/) {
    // Where the maximum is infinite the sum may be NaN, which `fmin` replaces.
    return from_accumulator<T>(state.max + std::fmin(logarithm(state.sum), Float{64}));
  }

  JB_INLINE static State normaliser(State state) {
    return {state.max, softmax_scale(state.max, state.sum)};
  }
  JB_INLINE static Result apply(State normaliser, Float term) {
    return from_accumulator<T>(exp_of_negative(term - normaliser.max) * normaliser.sum);
  }
};

// Takes pairs of a cotangent g and an input x to y (g - sum(y g)), where y is the softmax of x.
template <class T>
struct SoftmaxGradientOf {
  using Term = T;
  using Result = T;
  using Float = Accumulator<T>;
  static constexpr bool kTakesPairs = true;
  struct State {
    Float max, sum, weighted;
  };

  JB_INLINE static State identity() { return {std::numeric_limits<Float>::lowest(), 0, 0}; }
  JB_INLINE static State lift(Pair<Float> term, int /*place*/) {
    return {term.second, 1, term.first};
  }
  JB_INLINE static State combine(State a, State b) {
    const Rescaling<Float> both(a.max, b.max);
    return {both.max, both.add(a.sum, b.sum), both.add(a.weighted, b.weighted)};
  }
  template <int kCount>
  JB_INLINE static State combine_all(State state, const State (&terms)[kCount]) {
    const Float max = largest_max(state, terms), factor = exp_of_negative(state.max - max);
    state = {max, state.sum * factor, state.weighted * factor};
    JB_UNROLL
    for (const State& term : terms) {
      const Float power = exp_of_negative(term.max - max);
      state.sum += power;
      state.weighted += power * term.weighted;
    }
    return state;
  }

  JB_INLINE static State normaliser(State state) {
    const Float scale = softmax_scale(state.max, state.sum);
    return {state.max, scale, state.weighted * scale};
  }
  JB_INLINE static Result apply(State normaliser, Pair<Float> term) {
    const Float softmax = exp_of_negative(term.second - normaliser.max) * normaliser.sum;
    return from_accumulator<T>(softmax * (term.first - normaliser.weighted));
  }
};

}  // namespace baracuda
