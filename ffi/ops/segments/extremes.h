// The reducers that compare. Each serves the minimum and the maximum of all dtypes of one width.

#pragma once

#include <cmath>

#include "base/reducers.h"

namespace baracuda {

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
    const bool wins = Key(term >> 8 * sizeof(Key)) > Key(state >> 8 * sizeof(Key));
    return (afresh | wins) ? term : state;
  }
  JB_INLINE static Result finish(State state, int /*count*/) { return ~uint32_t(state); }
  JB_INLINE static Cell keep(State state) { return static_cast<Cell>(state); }
  JB_INLINE static State restore(Cell cell, int first_place) {
    return ~uint32_t(first_place + uint16_t(~cell - first_place));
  }
};

}  // namespace baracuda
