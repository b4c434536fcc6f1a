// How a block's threads share the slots of its portion. `R` is a reducer.
//
// The threads form groups, with a lane for each feature, and each group walks an equal stretch of
// the slots. So long and short segments cost the same. A fragment that began in an earlier stretch
// is completed by a segmented scan across the groups.
//
//   slots    a a b b | b b b b | b c c d |
//   group       0         1         2          group 2 closes b, with what 0 and 1 leave open
//
// No state goes through an atomic, so the order in which terms combine follows from the shapes and
// the counts.

#pragma once

#include "cuda/reduce.cuh"
#include "ops/segments/cuda/holes.cuh"
#include "ops/segments/cuda/staged_slices.cuh"

namespace baracuda::cuda {

// The terms that a thread reads from shared memory at once.
inline constexpr int kWalkBatch = 8;

// A bit for each of a batch's slots, when so many are `left`.
JB_DEVICE uint32_t batch_mask(int left) { return (1u << least(left, kWalkBatch)) - 1; }

template <class R, int kSize>
JB_DEVICE States<R, kSize> combined(States<R, kSize> earlier, const States<R, kSize>& later) {
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) earlier[i] = R::combine(earlier[i], later[i]);
  return earlier;
}

// A thread's place in its group, and the group's stretch of slots.
struct Walker {
  int lane, group, lanes, groups, slots;
  int first, end;

  // Given a `unit` of slots, a stretch is an odd number of them, so that the stretches start on
  // different banks of shared memory.
  JB_DEVICE Walker(const SlicesPlan& plan, int slots, int unit = 0)
      : lanes(plan.lanes), groups(plan.by_groups.divisor), slots(slots) {
    uint32_t number = thread_index();
    lane = plan.by_lanes.take_digit(number);
    group = number;
    uint32_t length = plan.by_groups.divide(slots + groups - 1);
    if (unit > 0) length = (ceil_div(length, unit) | 1) * unit;
    first = least<int>(group * length, slots);
    end = least<int>(first + length, slots);
  }

  template <class R>
  JB_DEVICE static Walker over_stage(const SlicesPlan& plan, int slots) {
    return Walker(plan, slots, most<int>(kBankBytes / sizeof(typename R::Term), 1));
  }

  JB_DEVICE bool is_last() const { return first < end && end == slots; }

  // This lane's column, from the stretch's first slot, given the first lane's from the portion's.
  template <class R>
  JB_DEVICE Column<R> own(Column<R> column) const {
    column.offset += lane * sizeof(typename R::Term);
    return column.from(first);
  }

  // Combines the stretch's terms, fragment by fragment, and hands `close` the state of each that
  // another follows. Returns the state of the last. `origin` is the place of the portion's first.
  template <class R, class Close>
  JB_DEVICE typename R::State fold(const R& reducer, Column<R> column, const Holes& holes,
                                   int origin, Close close) const {
    typename R::State state = R::identity();
    column = own(column);
    JB_NO_UNROLL
    for (int slot = first; slot < end; slot += kWalkBatch, column = column.from(kWalkBatch)) {
      const uint32_t inside = batch_mask(end - slot), present = inside & ~holes.from(slot);
      const uint32_t closes = SlotMap::starts_after(slot) & inside;
      decltype(column.term(0)) batch[kWalkBatch];
      JB_UNROLL
      for (int k = 0; k < kWalkBatch; ++k) {
        if (present >> k & 1) batch[k] = column.term(k);
      }
      JB_UNROLL
      for (int k = 0; k < kWalkBatch; ++k) {
        if (present >> k & 1) state = R::combine(state, reducer.lift(batch[k], origin + slot + k));
        if (closes >> k & 1) {
          close(state);
          state = R::identity();
        }
      }
    }
    return state;
  }

  // A segmented scan over the groups. `open` holds the fragment that is open at the end of this
  // stretch, and `is_whole` says whether it started here. It gains the earlier stretches' parts,
  // and the result is what the group before then has open.
  template <class R, int kSize>
  JB_DEVICE States<R, kSize> carry(States<R, kSize>& open, bool is_whole) const {
    __shared__ alignas(kVectorBytes) States<R, kSize> states[kPortionThreads];
    __shared__ bool whole[kPortionThreads];
    JB_NO_UNROLL
    for (int distance = lanes;; distance *= 2) {
      states[thread_index()] = open;
      whole[thread_index()] = is_whole;
      const bool joins = !is_whole && first < end && thread_index() >= distance;
      if (!__syncthreads_or(joins)) break;
      if (joins) {
        open = combined<R>(states[thread_index() - distance], open);
        is_whole = whole[thread_index() - distance];
      }
      __syncthreads();
    }
    return group > 0 ? states[thread_index() - lanes] : identities<R, kSize>();
  }

  // Leaves each fragment's state in `cells`, by rank and then by lane. It ends with a barrier.
  template <class R, class State>
  JB_DEVICE void fold_into(State* cells, const R& reducer, const Column<R>& column,
                           const Holes& holes, int origin) const {
    State* const first_cell = cells + SlotMap::rank_at(first) * lanes + lane;
    State* cell = first_cell;
    States<R, 1> open = {fold(reducer, column, holes, origin, [&](State state) {
      *cell = state;
      cell += lanes;
    })};
    const State carried = carry<R>(open, cell != first_cell)[0];
    if (cell != first_cell) *first_cell = R::combine(carried, *first_cell);
    if (is_last()) *cell = open[0];
    __syncthreads();
  }
};

}  // namespace baracuda::cuda
