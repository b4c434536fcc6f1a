// Turns keys into signed integers that sort as `unique` orders the keys, and back.
//
// Both zeros are one value and so are all NaNs, and the one that came first stands for the rest. So
// their ordinals hold their column, which makes any sort stable for them.

#pragma once

#include <limits>

#include "ops/sort/sort.h"

namespace baracuda {

template <class Key>
using Ordinal = std::conditional_t<sizeof(Key) == 8, int64_t, int32_t>;

// Fills a row up to a power of two. A key that ties with it cannot be told from it.
template <class Key>
inline constexpr Ordinal<Key> kLastOrdinal = std::numeric_limits<Ordinal<Key>>::max();

template <class Key>
class IntegerOrdinals {
 public:
  // A narrow key is widened with zeros, so it has to order as an unsigned number.
  JB_INLINE explicit IntegerOrdinals(const SortPlan& plan)
      : flip_(plan.is_signed == (sizeof(Key) < 4) ? KeyComparer<Key>::kTop : 0) {}

  JB_INLINE Ordinal<Key> of(Key key, int /*column*/) const { return key ^ flip_; }
  JB_INLINE Key key(Ordinal<Key> ordinal, const Key* /*row*/) const { return ordinal ^ flip_; }

 private:
  Key flip_;
};

// In order: the negative numbers, the columns of zeros, the positive numbers, the columns of NaNs.
template <class Key>
class FloatOrdinals {
  static constexpr Key kSign = KeyComparer<Key>::kTop;

 public:
  JB_INLINE explicit FloatOrdinals(const SortPlan& plan) : infinity_(plan.equality.infinity) {}

  JB_INLINE Ordinal<Key> of(Key key, int column) const {
    const Ordinal<Key> magnitude = key & KeyComparer<Key>::kRest;
    const bool is_nan = magnitude > infinity_;
    const Ordinal<Key> size = is_nan ? 0 : magnitude;
    const Ordinal<Key> number = key & kSign ? -size : kMaxSortedLength + size;
    return size == 0 ? (is_nan ? first_nan() : 0) + column : number;
  }

  // `row` holds the keys in their original order.
  JB_INLINE Key key(Ordinal<Key> ordinal, const Key* row) const {
    using Unsigned = std::make_unsigned_t<Ordinal<Key>>;
    const Unsigned column = least<Unsigned>(ordinal, Unsigned(ordinal) - first_nan());
    const Key number = ordinal < 0 ? kSign | Key(-ordinal) : Key(ordinal - kMaxSortedLength);
    return column < kMaxSortedLength ? row[column] : number;
  }

 private:
  JB_INLINE Ordinal<Key> first_nan() const { return kMaxSortedLength + infinity_ + 1; }

  Ordinal<Key> infinity_;
};

template <class Key, class Visit>
JB_INLINE void visit_ordinals(const SortPlan& plan, Visit&& visit) {
  plan.equality.is_float ? visit(FloatOrdinals<Key>(plan)) : visit(IntegerOrdinals<Key>(plan));
}

}  // namespace baracuda
