// The sums of exponentials behind a softmax and a log-sum-exp, on the CPU. `R` is such a reducer.
//
// Combining term by term does not vectorise well. A leaf is in the cache, so it is read twice: for
// the maximum, and then for the powers below that.

#pragma once

#include "ops/segments/cpu/slices.h"

namespace baracuda::cpu {

template <class R>
concept AddsPowers = requires(typename R::State state) { state.sum; };

// Takes narrow slices several at a time, which fills the vectors. Each of their elements is a lane.
template <class R, bool kOne>
class SideBySide {
  static constexpr int kFewLanes = 32;

 public:
  static constexpr int kMaxLanes = most(kFewLanes, Slices<R, kOne>::kMaxFeatures);

  JB_INLINE SideBySide(const Slices<R, kOne>& slices, int count)
      : features_(slices.features()), count_(count), at_once_(1) {
    // Joining more lanes would cost a short segment more than they save.
    const int lanes = int64_t{count} * features_ < 8 * kFewLanes ? 8 : kFewLanes;
    if (features_ < lanes && features_ == slices.stride())
      at_once_ = most(least(lanes / features_, count), 1);
  }

  JB_INLINE int lanes() const { return at_once_ * features_; }

  // Calls `visit(slot, lane)` for each element, which lies `lane` past the start of that slot.
  template <class Visit>
  JB_INLINE void for_each(Visit visit) const {
    for (int slot = 0, count = count_; slot < count; slot += at_once_) {
      for (int i = 0, lanes = least(at_once_, count - slot) * features_; i < lanes; ++i)
        visit(slot, i);
    }
  }

  // These call `visit(to, from)` for lanes of one feature: to bring all together in the first
  // slice's, and to copy those to the others.
  template <class Visit>
  JB_INLINE void join(Visit visit) const {
    for (int i = lanes() - 1; i >= features_; --i) visit(i - features_, i);
  }

  template <class Visit>
  JB_INLINE void repeat(Visit visit) const {
    for (int i = features_; i < lanes(); ++i) visit(i, kOne ? 0 : i - features_);
  }

 private:
  int features_, count_, at_once_;
};

// An array of states with each of their fields together.
template <class R, int kSize>
struct StatesByField {
  using State = typename R::State;

  alignas(64) typename R::Float max[kSize], sum[kSize], weighted[TakesPairs<R> ? kSize : 1];

  JB_INLINE State get(int i) const {
    if constexpr (TakesPairs<R>) {
      return {max[i], sum[i], weighted[i]};
    } else {
      return {max[i], sum[i]};
    }
  }

  JB_INLINE void set(int i, State state) {
    max[i] = state.max;
    sum[i] = state.sum;
    if constexpr (TakesPairs<R>) weighted[i] = state.weighted;
  }
};

// Sets `states` to those of `count` slots.
template <class R, bool kOne>
JB_INLINE void add_powers(const Slices<R, kOne> slices, typename R::State* states, int64_t first,
                          int count) {
  const SideBySide<R, kOne> lanes(slices, count);
  StatesByField<R, lanes.kMaxLanes> all;
  const auto lifted = [&](int slot, int i) { return R::lift(slices.term(first + slot, i), 0); };
  for (int i = 0; i < lanes.lanes(); ++i) all.set(i, R::identity());

  lanes.for_each(
      [&](int slot, int i) { all.max[i] = larger_or_nan(all.max[i], lifted(slot, i).max); });
  lanes.join([&](int to, int from) { all.max[to] = larger_or_nan(all.max[to], all.max[from]); });
  lanes.repeat([&](int to, int from) { all.max[to] = all.max[from]; });

  lanes.for_each([&](int slot, int i) {
    const auto term = lifted(slot, i);
    const auto power = exp_of_negative(term.max - all.max[i]);
    all.sum[i] += power;
    if constexpr (TakesPairs<R>) all.weighted[i] += power * term.weighted;
  });
  lanes.join([&](int to, int from) {
    all.sum[to] += all.sum[from];
    if constexpr (TakesPairs<R>) all.weighted[to] += all.weighted[from];
  });
  for (int i = 0; i < slices.features(); ++i) states[i] = all.get(i);
}

}  // namespace baracuda::cpu
