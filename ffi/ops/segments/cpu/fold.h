// Combines the terms of one segment on the CPU. `R` is a reducer.
//
// The order is fixed by the segment's length and its number of features. A long segment is cut into
// a tree of stretches, so that the rounding error grows with the logarithm of its length.

#pragma once

#include "cpu/reduce.h"
#include "ops/segments/slices.h"

namespace baracuda::cpu {

// Some features of a plan's operands, from some slot on. With `kOne` there is a single feature,
// which takes a loop of its own that has nothing to multiply.
template <class R, bool kOne>
class Slices {
 public:
  using T = typename R::Term;

  Slices(const SlicesPlan& plan, uint32_t part)
      : skipped_(int64_t{part} * plan.lanes),
        stride_(plan.features),
        features_(static_cast<int>(least<int64_t>(plan.lanes, stride_ - skipped_))),
        first_(reinterpret_cast<const T*>(plan.source) + skipped_),
        second_(reinterpret_cast<const T*>(plan.second_source) + skipped_),
        end_(reinterpret_cast<const T*>(plan.source + plan.source_bytes)) {}

  // The most features, and their states.
  static constexpr int kMaxFeatures = kOne ? 1 : kCpuPartFeatures;
  using States = std::array<typename R::State, kMaxFeatures>;

  JB_INLINE int features() const { return kOne ? 1 : features_; }
  JB_INLINE int64_t stride() const { return kOne ? 1 : stride_; }
  JB_INLINE int64_t skipped() const { return kOne ? 0 : skipped_; }
  JB_INLINE const T* at(int64_t slot) const { return first_ + slot * stride(); }
  JB_INLINE const T* end() const { return end_; }

  // `i` may go on into the next slices, where those are whole.
  JB_INLINE auto term(int64_t slot, ptrdiff_t i) const {
    return term_at<R>(at(slot), second_ + slot * stride(), i);
  }

  // The same features of a result that has the operands' shape.
  JB_INLINE T* result_at(const SlicesPlan& plan, int64_t slot) const {
    return reinterpret_cast<T*>(plan.result) + skipped() + slot * stride();
  }

  JB_INLINE void clear(const SlicesPlan& plan, int64_t slot, int64_t count) const {
    if (features() == stride()) return void(std::fill_n(result_at(plan, slot), count * stride(), T{}));
    for (; count > 0; --count) std::fill_n(result_at(plan, slot++), features(), T{});
  }

  // Combines `size` terms from `slot` on into as many states.
  JB_INLINE void combine(const R& reducer, typename R::State* __restrict states, int64_t slot,
                         int size, int place) const {
    const auto lift = [reducer, place](auto term) { return reducer.lift(term, place); };
    if constexpr (TakesPairs<R>) {
      for (int i = 0; i < size; ++i) states[i] = R::combine(states[i], lift(term(slot, i)));
    } else {
      combine_into<R>(states, at(slot), size, lift);
    }
  }

 private:
  int64_t skipped_, stride_;
  int features_;
  const T *first_, *second_, *end_;
};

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
JB_INLINE State fold_elements(const R& reducer, const T* terms, const T* array_end, int count) {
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
    Accumulator<T> wide[kStep];
    to_accumulators(terms, wide, kStep);
    States fours[kStep / 4];
    for (int i = 0; i < kStep; ++i) reinterpret_cast<State*>(fours)[i] = reducer.lift(wide[i], 0);
    const Positions left = Position{count} - Positions{0, 1, 2, 3};
    for (Position i = 0; i < kStep / 4; ++i) fours[i] = left > 4 * i ? fours[i] : identity;
    states = R::combine(states, join(fours));
    terms += kStep;
  } while ((count -= kStep) > 0);
  return join(states);
}

// Combines up to a leaf of slots into `states`. `place` is what the first is lifted with.
template <class R, bool kOne>
JB_INLINE void fold_leaf(const R& reducer, const Slices<R, kOne>& slices, typename R::State* states,
                         int64_t slot, int count, int place) {
  using State = typename R::State;
  const int features = slices.features();
  if constexpr (kOne && std::is_arithmetic_v<State> && !GivesPlace<R>) {
    *states = R::combine(*states, fold_elements(reducer, slices.at(slot), slices.end(), count));
  } else {
    // Narrow slices are first taken several at a time, which fills the vectors.
    constexpr int kLanes = std::is_arithmetic_v<State> ? 64 : 16;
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
template <class R, class States, class Leaf>
[[gnu::noinline]] void fold_tree(States& states, int features, int first, int count,
                                 const Leaf& leaf) {
  std::fill_n(states.data(), features, R::identity());
  if (count <= kLeafSlots) return leaf(states.data(), first, count);
  States branch;
  for (const int most = branch_slots(count); count > 0;) {
    const int slots = least(most, count);
    fold_tree<R>(branch, features, first, slots, leaf);
    for (int i = 0; i < features; ++i) states[i] = R::combine(states[i], branch[i]);
    first += slots;
    count -= slots;
  }
}

// Sets `states` to those of a segment. Its terms are lifted with their distance from its start.
template <class R, bool kOne>
JB_INLINE void fold(const R& reducer, const Slices<R, kOne>& slices,
                    typename Slices<R, kOne>::States& states, int64_t begin, int count) {
  if (kOne && count <= kLeafSlots) [[likely]] {
    states[0] = R::identity();
    return fold_leaf(reducer, slices, states.data(), begin, count, 0);
  }
  fold_tree<R>(states, slices.features(), 0, count, [&](auto* into, int first, int slots) {
    fold_leaf(reducer, slices, into, begin + first, slots, first);
  });
}

}  // namespace baracuda::cpu
