// The reducers of the operations on segments, beside the sum. `base/reducers.h` says what one is.
//
// Each is compiled into several kernels, so there are as few as can be: integers of one width share
// a reducer whatever their sign, and those that compare serve all dtypes of a width.
//
// A CUDA block keeps a closed segment in a *cell* until it writes the results. The cell holds the
// result itself, unless the reducer has a type `Cell`. Then `keep` cuts a state of up to 2^15 terms
// down to that, and `restore` gives back enough of it for `finish`. A cell as large as a term can
// take that term's place.

#pragma once

#include <limits>

#include "base/exponential.h"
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

// Maps the elements of a dtype to unsigned *keys*, of which the largest wins. The weakest number
// has the key 0, and every NaN beats all numbers.
//
//   float, for a maximum    -inf ... -0  +0 ... +inf   NaN ...   -NaN ...
//   key                      0                                          2^32 - 1
template <class T>
class Ordering {
 public:
  using Key = Accumulator<T>;
  // Narrow elements go to the top of the word, so that keys wrap where they would.
  static constexpr int kShift = 8 * (sizeof(Key) - sizeof(T));

  Ordering(DType dtype, bool for_minimum, bool equal_zeros) {
    Key lowest = is_signed_integer(dtype) ? kSign : 0, highest = lowest - kUnit;
    if (dtype == DType::kBool) highest = kUnit;
    if (is_float(dtype)) {
      visit_float(dtype, [&]<class Float>(Float) {
        highest = Key(bit_cast<Bits<sizeof(Float)>>(from_accumulator<Float>(INFINITY))) << kShift;
      });
      last_kept_ = kSign - 1;
      pivot_ = equal_zeros ? kSign : kSign - kUnit;
      lowest = mirror(highest | kSign);
      nan_key_ = highest - lowest + 1;
    }
    direction_ = for_minimum ? ~Key{0} : 1;
    offset_ = for_minimum ? highest : -lowest;
  }

  JB_INLINE Key key(Key bits) const { return mirror(bits << kShift) * direction_ + offset_; }
  JB_INLINE Key key_with_equal_nans(Key bits) const { return least(key(bits), nan_key_); }
  JB_INLINE T element(Key key) const { return T(mirror((key - offset_) * direction_) >> kShift); }

 private:
  static constexpr Key kUnit = Key{1} << kShift, kSign = Key{1} << (8 * sizeof(Key) - 1);

  // Reverses the order of the negative floats.
  JB_INLINE Key mirror(Key bits) const { return bits > last_kept_ ? pivot_ - bits : bits; }

  Key last_kept_ = ~Key{0}, pivot_ = 0, nan_key_ = ~Key{0}, direction_, offset_;
};

template <class T>
struct ExtremeOf {
  using Term = T;
  using State = Accumulator<T>;
  using Result = T;
  using Cell = T;

  Ordering<T> ordering;

  JB_INLINE static State identity() { return 0; }
  T neutral() const { return ordering.element(0); }
  JB_INLINE State lift(State bits, int /*place*/) const { return ordering.key(bits); }
  template <class States>
  JB_INLINE static States combine(States a, States b) {
    return a < b ? b : a;
  }
  JB_INLINE static State follow(State key, State term, bool afresh) {
    return afresh ? term : most(key, term);
  }
  JB_INLINE Result finish(State key, int /*count*/) const { return ordering.element(key); }
  JB_INLINE static Cell keep(State key) { return key >> Ordering<T>::kShift; }
  JB_INLINE static State restore(Cell key, int /*first_place*/) {
    return State{key} << Ordering<T>::kShift;
  }
};

// A state has the key in its high half and the place, inverted, in its low one. So the largest is
// that of the first extreme. The result of no terms is -1.
template <class T>
struct PlaceOfExtremeOf {
  using Term = T;
  using State = std::conditional_t<sizeof(T) == 8, unsigned __int128, uint64_t>;
  using Result = int32_t;
  using Cell = Bits<most<int>(sizeof(T), 2)>;
  static constexpr bool kGivesPlace = true;

  Ordering<T> ordering;

  JB_INLINE static State identity() { return 0; }
  // It ties with the weakest terms, so its place may be the result.
  T neutral() const { return ordering.element(0); }
  JB_INLINE State lift(Accumulator<T> bits, int place) const {
    return State{ordering.key_with_equal_nans(bits)} << 4 * sizeof(State) | ~uint32_t(place);
  }
  template <class States>
  JB_INLINE static States combine(States a, States b) {
    return a < b ? b : a;
  }
  // A later place wins no tie, so the keys alone decide.
  JB_INLINE static State follow(State state, State term, bool afresh) {
    using Key = Accumulator<T>;
    return afresh | (Key(term >> 8 * sizeof(Key)) > Key(state >> 8 * sizeof(Key))) ? term : state;
  }
  JB_INLINE static Result finish(State state, int /*count*/) { return ~uint32_t(state); }
  JB_INLINE static Cell keep(State state) { return static_cast<Cell>(state); }
  JB_INLINE static State restore(Cell cell, int first_place) {
    return ~uint32_t(first_place + uint16_t(~cell - first_place));
  }
};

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

// Each visit_* function calls `visit` with the reducer of an operation, for a real dtype that its
// planner has accepted.

constexpr bool is_float8(DType dtype) { return is_float(dtype) && width_of(dtype) == 1; }

// The kernels only add float8, which the gradient of `repeat_interleave` needs.
template <class Visit>
void visit_wider_float(DType dtype, Visit&& visit) {
  visit_float(dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) > 1) return visit(T{});
    throw std::logic_error("float8 passed the checks");
  });
}

// Integers are visited as the unsigned ones of their width, which wrap.
template <class Visit>
void visit_wrapping(DType dtype, Visit&& visit) {
  is_float(dtype) ? visit_wider_float(dtype, visit) : visit_width<8>(width_of(dtype), visit);
}

template <template <class> class R, class Visit>
void visit_ordered(DType dtype, bool for_minimum, Visit&& visit) {
  visit_width<8>(width_of(dtype), [&]<class T>(T) {
    visit(R<T>{Ordering<T>(dtype, for_minimum, /*equal_zeros=*/GivesPlace<R<T>>)});
  });
}

constexpr bool is_tallied(Reduction op, DType dtype) {
  return op == Reduction::kMean ? !is_float(dtype)
                                : dtype == DType::kBool && op <= Reduction::kProd;
}

template <class Visit>
void visit_reduction(Reduction op, DType dtype, Visit&& visit) {
  using enum Reduction;
  if (is_tallied(op, dtype)) {
    return visit_width<8>(width_of(dtype), [&]<class T>(T) { visit(TallyOf<T>(op, dtype)); });
  }
  switch (op) {
    case kSum:
    case kMean:
      if (!is_float(dtype)) {
        return visit_width<8>(width_of(dtype), [&]<class T>(T) { visit(SumOf<T>{}); });
      }
      return visit_float(dtype, [&]<class T>(T) {
        if constexpr (sizeof(T) < 4) {
          if (op == kSum) return visit(SumOf<T>{});
        }
        if constexpr (sizeof(T) > 1) visit(MeanOf<T>{{}, op == kMean});
      });
    case kProd:
      return visit_wrapping(dtype, [&]<class T>(T) { visit(ProductOf<T>{}); });
    case kMin:
    case kMax:
      return visit_ordered<ExtremeOf>(dtype, op == kMin, visit);
    case kArgMin:
    case kArgMax:
      return visit_ordered<PlaceOfExtremeOf>(dtype, op == kArgMin, visit);
    case kLogSumExp:
      return visit_wider_float(dtype, [&]<class T>(T) { visit(LogSumExpOf<T>{}); });
  }
}

}  // namespace baracuda
