// Combines the terms of one segment on the CPU. `R` is a reducer.
//
// The order is fixed by the segment's length and its number of features. A long segment is cut into
// a tree of stretches, so that the rounding error grows with the logarithm of its length.

#pragma once

#include "ops/segments/cpu/powers.h"

namespace baracuda::cpu {

// The most slots that are combined one after another, and the branches of the tree above those.
inline constexpr int kLeafSlots = 1024, kBranches = 32;

// The length of each branch of a stretch that is longer than a leaf.
inline int branch_slots(int count) {
  int slots = kLeafSlots;
  while (int64_t{slots} * kBranches < count) slots *= kBranches;
  return slots;
}

// Takes single elements sixteen at a time. The last step masks those beyond the segment, so that a
// short segment's length is never a branch. The vectors are explicit because compilers do not find
// them.
template <class R, class T, class State = typename R::State>
JB_INLINE State fold_elements(const R reducer, const T* terms, const T* array_end, int count) {
  constexpr int kStep = 16;
  using Position = std::make_signed_t<Bits<sizeof(State)>>;
  typedef State States __attribute__((vector_size(4 * sizeof(State))));
  typedef Position Positions __attribute__((vector_size(4 * sizeof(State))));
  const auto join = [](const auto& four) {
    return R::combine(R::combine(four[0], four[2]), R::combine(four[1], four[3]));
  };

  const States identity = {R::identity(), R::identity(), R::identity(), R::identity()};
  States states = identity;
  do {
    T last[kStep];
    if (array_end - terms < kStep) [[unlikely]] {
      std::fill(std::copy(terms, array_end, last), std::end(last), T{});
      terms = last;
    }
    States fours[kStep / 4];
    State* lifted = reinterpret_cast<State*>(fours);
    if constexpr (requires { R::lift(State{}, 0); }) {
      to_accumulators(terms, lifted, kStep);
    } else {
      // Unrolled first, it would not be vectorised.
#pragma GCC unroll 1
      for (int i = 0; i < kStep; ++i) lifted[i] = reducer.lift(to_accumulator(terms[i]), 0);
    }
    const Positions left = Position{count} - Positions{0, 1, 2, 3};
    for (Position i = 0; i < kStep / 4; ++i) fours[i] = left > 4 * i ? fours[i] : identity;
    states = R::combine(states, join(fours));
    terms += kStep;
  } while ((count -= kStep) > 0);
  return join(states);
}

// Combines up to a leaf of slots into `states`, which are identities. `place` is what the first is
// lifted with.
template <class R, bool kOne>
JB_INLINE void fold_leaf(const R reducer, const Slices<R, kOne> slices, typename R::State* states,
                         int64_t slot, int count, int place) {
  using State = typename R::State;
  const int features = slices.features();
  if constexpr (AddsPowers<R>) {
    add_powers(slices, states, slot, count);
  } else if constexpr (kOne && !GivesPlace<R>) {
    *states = fold_elements(reducer, slices.at(slot), slices.end(), count);
  } else {
    // Narrow slices are first taken several at a time, which fills the vectors.
    constexpr int kLanes = 64;
    if (!GivesPlace<R> && 2 * features <= kLanes && count * features >= 2 * kLanes) {
      const int at_once = kLanes / features;
      State lanes[kLanes];
      std::fill_n(lanes, kLanes, R::identity());
      for (; count >= at_once; count -= at_once, slot += at_once) {
        slices.combine(reducer, lanes, slot, at_once * features, 0);
      }
      for (int i = 0; i < at_once * features; i += features) {
        for (int k = 0; k < features; ++k) states[k] = R::combine(states[k], lanes[i + k]);
      }
    }
    for (int i = 0; i < count; ++i) slices.combine(reducer, states, slot + i, features, place + i);
  }
}

// Sets `states` to those of `count` slots, given `leaf(states, first, count)` for a few of them.
template <class R, int kMaxFeatures, class Leaf>
[[gnu::noinline]] void fold_tree(typename R::State* states, int features, int first, int count,
                                 const Leaf& leaf) {
  std::fill_n(states, features, R::identity());
  if (count <= kLeafSlots) return leaf(states, first, count);
  alignas(64) typename R::State branch[kMaxFeatures];
  for (const int most = branch_slots(count); count > 0;) {
    const int slots = least(most, count);
    fold_tree<R, kMaxFeatures>(branch, features, first, slots, leaf);
    for (int i = 0; i < features; ++i) states[i] = R::combine(states[i], branch[i]);
    first += slots;
    count -= slots;
  }
}

// Sets `states` to those of a segment. Its terms are lifted with their distance from its start.
template <class R, bool kOne>
JB_INLINE void fold(const R reducer, const Slices<R, kOne> slices, typename R::State* states,
                    int64_t begin, int count) {
  if (kOne && count <= kLeafSlots) [[likely]] {
    *states = R::identity();
    return fold_leaf(reducer, slices, states, begin, count, 0);
  }
  fold_tree<R, slices.kMaxFeatures>(states, slices.features(), 0, count,
                                    [=](auto* into, int first, int slots) {
                                      fold_leaf(reducer, slices, into, begin + first, slots, first);
                                    });
}

// The same for each of `size` segments of one feature.
template <class R>
[[gnu::noinline]] void fold_each(const R reducer, const Slices<R, true> slices,
                                 typename R::State* __restrict states, const int64_t* begins,
                                 const int* counts, int size) {
  for (int i = 0; i < size; ++i) fold(reducer, slices, states + i, begins[i], counts[i]);
}

}  // namespace baracuda::cpu
