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
#include "ops/segments/cuda/slot_map.cuh"
#include "ops/segments/cuda/staged_slices.cuh"

namespace baracuda::cuda {

template <class R, int kSize>
JB_DEVICE States<R, kSize> combined(States<R, kSize> earlier, const States<R, kSize>& later) {
  JB_UNROLL
  for (int i = 0; i < kSize; ++i) earlier[i] = R::combine(earlier[i], later[i]);
  return earlier;
}

// Shared memory with a value for each thread.
template <class Value>
JB_DEVICE Value* exchange() {
  __shared__ alignas(kVectorBytes) Value values[kPortionThreads];
  return values;
}

// A thread's place in its group, and the group's stretch of slots.
struct Walker {
  int lane, group, lanes, groups, slots;
  int first, end;

  // Given a `unit` of slots, a stretch is an odd number of them, so that the stretches start on
  // different banks of shared memory. The first unit starts `lead` slots before the portion.
  JB_DEVICE Walker(const SlicesPlan& plan, int slots, int unit = 0, int lead = 0,
                   bool one_feature = false)
      : lanes(one_feature ? 1 : plan.lanes),
        groups(one_feature ? kPortionThreads : plan.by_groups.divisor),
        slots(slots) {
    uint32_t number = thread_index(), length = lead + slots + groups - 1;
    lane = one_feature ? 0 : plan.by_lanes.take_digit(number);
    group = number;
    length = one_feature ? length / kPortionThreads : plan.by_groups.divide(length);
    if (unit > 0) length = (ceil_div(length, unit) | 1) * unit;
    const int start = group * length - lead;
    first = least(most(start, 0), slots);
    end = least<int>(start + length, slots);
  }

  template <class R, bool kOneFeature = false>
  JB_DEVICE static Walker over_stage(const SlicesPlan& plan, int slots) {
    return Walker(plan, slots, most<int>(kBankBytes / sizeof(typename R::Term), 1), 0, kOneFeature);
  }

  JB_DEVICE bool is_last() const { return first < end && end == slots; }

  // This lane's column, given the first lane's.
  template <class R>
  JB_DEVICE Column<R> own(Column<R> column) const {
    column.offset += lane * sizeof(typename R::Term);
    return column;
  }

  // A segmented scan over the groups. `open` holds the fragment that is open at the end of this
  // stretch, and `is_whole` says whether it started here. It gains the earlier stretches' parts,
  // and the result is what the group before then has open.
  template <class R, int kSize>
  JB_DEVICE States<R, kSize> carry(States<R, kSize>& open, bool is_whole) const {
    States<R, kSize>* states = exchange<States<R, kSize>>();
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
};

// With so many lanes, the threads of a warp mostly take a shortcut for a batch together, or none
// does.
inline constexpr int kLanesThatWalkTogether = kWarpSize / 2;

// A slot on a walk.
struct Step {
  int slot;
  // Whether a fragment or the walk starts here, and whether another fragment starts at the next.
  bool opens, closes;
};

// Calls `visit(term, here, step)` for each of a column's slots from `slot` to `end`, where `here`
// is the column from that slot on. If `visit` returns a value, that takes the term's place.
//
// `enter(here, step)` comes before each batch of slots, with a step that stands for all of them. If
// that closes nothing it may take the whole batch, and says whether it did.
//
// No term of a batch has a condition of its own: with a second set of flags beside the map's, a
// thread runs out of predicate registers.
template <class R, class Visit, class Enter>
JB_DEVICE void walk(Column<R> column, int slot, int end, Visit visit, Enter enter) {
  using Term = decltype(column.term(0));
  constexpr bool kWrites = !std::is_void_v<std::invoke_result_t<Visit, Term, Column<R>, Step>>;
  uint32_t starts = SlotMap::starts_from(slot) | 1;
  const auto step = [&](int k) {
    return Step{slot + k, bool(starts >> k & 1), bool(starts >> k & 2)};
  };
  column = column.from(slot);
  JB_NO_UNROLL
  for (; slot + kWalkBatch <= end;
       starts = SlotMap::starts_from(slot += kWalkBatch), column.skip_batch()) {
    if (enter(column, Step{slot, step(0).opens, starts / 2 % (1 << kWalkBatch) != 0})) continue;
    Term terms[kWalkBatch];
    JB_UNROLL
    for (int k = 0; k < kWalkBatch; ++k) terms[k] = column.term(k);
    if constexpr (kWrites) {
      // The stores come last, since the compiler moves no load of `visit` past one.
      typename R::Result results[kWalkBatch];
      JB_UNROLL
      for (int k = 0; k < kWalkBatch; ++k) results[k] = visit(terms[k], column.from(k), step(k));
      JB_UNROLL
      for (int k = 0; k < kWalkBatch; ++k) *column.at(k) = results[k];
    } else {
      JB_UNROLL
      for (int k = 0; k < kWalkBatch; ++k) visit(terms[k], column.from(k), step(k));
    }
  }
  enter(column, Step{slot, step(0).opens, /*closes=*/true});
  JB_NO_UNROLL
  for (; slot < end; ++slot, starts >>= 1, column = column.from(1)) {
    if constexpr (kWrites) {
      *column.at(0) = visit(column.term(0), column, step(0));
    } else {
      visit(column.term(0), column, step(0));
    }
  }
}

template <class R, class Visit>
JB_DEVICE void walk(const Column<R>& column, int slot, int end, Visit visit) {
  walk(column, slot, end, visit, [](const Column<R>&, Step) { return false; });
}

// A walk for work that has to see a batch whole to overlap its steps. It calls `take(here, closes,
// count)` with a bit for each slot that closes a fragment, and a constant of kWalkBatch or of one.
template <class R, class Take>
JB_DEVICE void walk_batches(Column<R> column, int slot, int end, Take take) {
  column = column.from(slot);
  uint32_t closes = SlotMap::starts_after(slot);
  JB_NO_UNROLL
  for (; slot + kWalkBatch <= end; column.skip_batch()) {
    const uint32_t own = closes % (1 << kWalkBatch);
    closes = SlotMap::starts_after(slot += kWalkBatch);
    take(column, own, std::integral_constant<int, kWalkBatch>{});
  }
  JB_NO_UNROLL
  for (; slot < end; ++slot, closes >>= 1, column = column.from(1)) {
    take(column, closes & 1, std::integral_constant<int, 1>{});
  }
}

}  // namespace baracuda::cuda
