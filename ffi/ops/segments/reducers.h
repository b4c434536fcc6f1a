// What the reducers of the operations on segments may have beside the usual members, and those that
// only do arithmetic. `base/reducers.h` says what one is.
//
// Each is compiled into several kernels, so there are as few as can be: integers of one width share
// a reducer whatever their sign, and those that compare serve all dtypes of a width.
//
// A CUDA block keeps a closed segment in a *cell* until it writes the results. The cell holds the
// result itself, unless the reducer has a type `Cell`. Then `keep` cuts a state of up to 2^15 terms
// down to that, and `restore` gives back enough of it for `finish`. A cell as large as a term can
// take that term's place.

#pragma once

#include <utility>

#include "base/reducers.h"

namespace baracuda {

// The values of the attribute `op`, which exported programs store.
enum class Reduction : uint8_t { kSum, kProd, kMin, kMax, kMean, kArgMin, kArgMax, kLogSumExp };

// What a reducer with `kTakesPairs` lifts: an element of each of two operands.
template <class Number>
struct Pair {
  Number first, second;
};

template <class R>
concept TakesPairs = R::kTakesPairs;

template <class R, class T>
JB_INLINE auto term_at(const T* first, [[maybe_unused]] const T* second, ptrdiff_t i) {
  if constexpr (TakesPairs<R>) {
    return Pair<Accumulator<T>>{to_accumulator(first[i]), to_accumulator(second[i])};
  } else {
    return to_accumulator(first[i]);
  }
}

// Of a reducer whose result is the place of a term.
template <class R>
concept GivesPlace = R::kGivesPlace;

template <class R>
concept HasCell = requires { typename R::Cell; };

template <class R>
JB_INLINE auto cell_of([[maybe_unused]] const R& reducer, typename R::State state) {
  if constexpr (HasCell<R>) {
    return R::keep(state);
  } else {
    return reducer.finish(state, 0);
  }
}

template <class R>
using CellOf = decltype(cell_of(std::declval<R>(), R::identity()));

// Combines the states of single terms into `state`, by the reducer's own shortcut if it has one.
template <class R, class State, int kCount>
JB_INLINE State combine_all(State state, const State (&terms)[kCount]) {
  if constexpr (requires { R::combine_all(state, terms); }) {
    return R::combine_all(state, terms);
  } else {
    JB_UNROLL
    for (const State& term : terms) state = R::combine(state, term);
    return state;
  }
}

// Combines a term's state into that of the terms before it, or starts afresh with it. A reducer may
// have a shortcut for this too.
template <class R, class State>
JB_INLINE State follow(State state, State term, bool afresh) {
  if constexpr (requires { R::follow(state, term, afresh); }) {
    return R::follow(state, term, afresh);
  } else {
    return R::combine(afresh ? R::identity() : state, term);
  }
}

// Of floats. For those that are their own accumulator, it also serves as the sum.
template <class T>
struct MeanOf : SumOf<T> {
  using Cell = Accumulator<T>;

  bool divides;

  JB_INLINE T finish(Cell sum, int count) const {
    if (divides) sum /= static_cast<Cell>(count);
    return from_accumulator<T>(sum);
  }
  JB_INLINE static Cell keep(Cell sum) { return sum; }
  JB_INLINE static Cell restore(Cell sum, int /*first_place*/) { return sum; }
};

template <class T>
struct ProductOf : SumOf<T> {
  JB_INLINE static Accumulator<T> identity() { return 1; }
  static T neutral() { return from_accumulator<T>(1); }
  template <class States>
  JB_INLINE static States combine(States a, States b) {
    return a * b;
  }
};

// Adds integers or booleans without wrapping, for a result of another dtype.
template <class T>
class TallyOf {
  static constexpr bool kIsLong = sizeof(T) == 8;

 public:
  using Term = T;
  using State = std::conditional_t<kIsLong, double, int64_t>;
  // The bits of a mean's float, or an int32.
  using Result = Bits<kIsLong ? 8 : 4>;
  using Cell = std::conditional_t<(sizeof(T) <= 2), int32_t, State>;

  TallyOf(Reduction op, DType dtype)
      : op_(op),
        sign_(is_signed_integer(dtype) ? T{1} << (8 * sizeof(T) - 1) : 0),
        flipped_(sign_ | (op == Reduction::kProd)) {}

  JB_INLINE static State identity() { return 0; }
  T neutral() const { return op_ == Reduction::kProd; }
  // This extends a sign. For the product of booleans, it counts the false ones.
  JB_INLINE State lift(Accumulator<T> bits, int /*place*/) const {
    if constexpr (kIsLong) {
      return sign_ ? static_cast<double>(static_cast<int64_t>(bits)) : static_cast<double>(bits);
    } else {
      return int64_t{bits ^ flipped_} - sign_;
    }
  }
  template <class States>
  JB_INLINE static States combine(States a, States b) {
    return a + b;
  }
  JB_INLINE Result finish(State sum, int count) const {
    using Float = std::conditional_t<kIsLong, double, float>;
    if (kIsLong || op_ == Reduction::kMean) return bit_cast<Result>(Float(sum) / Float(count));
    return op_ == Reduction::kSum ? static_cast<Result>(sum) : sum == 0;
  }
  JB_INLINE static Cell keep(State sum) { return static_cast<Cell>(sum); }
  JB_INLINE static State restore(Cell sum, int /*first_place*/) { return sum; }

 private:
  Reduction op_;
  Accumulator<T> sign_, flipped_;
};

// Takes pairs (b, a) to h = a h' + b, where h' is the result before. Its scan is the derivative of
// a running product or extreme. This one is not commutative.
template <class T>
struct RecurrenceOf {
  using Term = T;
  using Result = T;
  using State = Pair<T>;
  static constexpr bool kTakesPairs = true;

  JB_INLINE static State identity() { return {0, 1}; }
  JB_INLINE static State lift(Pair<T> term, int /*place*/) { return term; }
  JB_INLINE static State combine(State a, State b) {
    return {times(a.first, b.second) + b.first, times(a.second, b.second)};
  }
  JB_INLINE static Result finish(State state, int /*count*/) { return state.first; }

 private:
  // A zero cuts off what came before, infinity and NaN included.
  JB_INLINE static T times(T a, T b) { return a == 0 || b == 0 ? 0 : a * b; }
};

}  // namespace baracuda
