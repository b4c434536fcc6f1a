// The terms of a reduction's piece in shared memory, as one thread sees them. There is a class for
// slices of several features and a faster one for a single feature, with the same members. `R` is a
// reducer.
//
// The constructor starts the copy to shared memory. `fold` walks along the thread's slots, and
// leaves each fragment's cell at its last one: in the place of that term or, if cells are larger, in
// an array beside the terms. The block then collects the results from there.
//
//   fragments     a  a  b  b  b  c  c
//   terms         1  2  3  4  5  6  7
//   after fold    .  3  .  . 12  .  .      `.` may hold anything; c is open
//
// The first fragment, the *head*, may have begun in an earlier stretch, and a cell is too small to
// go on from. So `fold` also returns the head's state. To keep the loop short it only notes the state
// at the start of the head's last batch, and takes those few terms again.

#pragma once

#include "ops/segments/cuda/order.cuh"
#include "ops/segments/cuda/walker.cuh"

namespace baracuda::cuda {

template <class R>
inline constexpr bool kCellsInPlace = sizeof(CellOf<R>) == sizeof(typename R::Term);

template <class State>
struct Folded {
  // Of the first and the last fragment. The head's is meaningless if it does not close.
  State head, last;
};

// The shared memory of both classes.
inline int staged_terms_bytes(const ReduceSegmentsPlan& plan) {
  const int cells = plan.partition.max_slots() * plan.lanes + 2 * kVectorBytes / plan.width;
  return staged_slices_bytes(plan) + (plan.cell_bytes > plan.width ? cells * plan.cell_bytes : 0);
}

// One feature of several.
template <class R>
class StridedTerms {
  using T = typename R::Term;
  using State = typename R::State;
  using Cell = CellOf<R>;

 public:
  // The terms in a word of shared memory.
  static constexpr int kUnit = most<int>(kBankBytes / sizeof(T), 1);

  JB_DEVICE StridedTerms(const ReduceSegmentsPlan& plan, const R& reducer, const Portion& portion,
                         const Strip& strip, int stage)
      : reducer_(reducer), origin_(portion.begin), cell_pitch_(plan.lanes * sizeof(Cell)) {
    column_ = plan.order.is_given()
                  ? Column<R>{start_ordered_strip(plan, portion.row, portion.begin, strip, stage), 0,
                              plan.stage_pitch}
                  : start_operands<R>(plan, strip, stage);
    uint32_t number = thread_index();
    const int lane = plan.by_lanes.take_digit(number);
    column_.offset += lane * sizeof(T);
    cells_ = stage + staged_slices_bytes(plan) + lane * sizeof(Cell);
  }

  JB_DEVICE int lead() const { return 0; }

  JB_DEVICE Cell* cell(int slot) const {
    if (kCellsInPlace<R>) return reinterpret_cast<Cell*>(column_.at(slot));
    return reinterpret_cast<Cell*>(dynamic_shared() + (cells_ + slot * cell_pitch_));
  }

  // The head's last slot is `head_last`.
  JB_DEVICE Folded<State> fold(int first, int end, int head_last) const {
    if (first == end) return {R::identity(), R::identity()};
    const int last = least(head_last, end - 1);
    const State last_term = reducer_.lift(column_.term(last), origin_ + last);
    State state = R::identity(), noted = state;
    int noted_slot = first;
    const auto take = [&](auto term, const Column<R>& here, Step step) {
      state = follow<R>(state, reducer_.lift(term, origin_ + step.slot), step.opens);
      Cell* place = kCellsInPlace<R> ? reinterpret_cast<Cell*>(here.at(0)) : cell(step.slot);
      if (step.closes) *place = cell_of(reducer_, state);
    };
    walk(column_, first, end, take, [&](const Column<R>&, int slot, bool) {
      if (slot <= head_last) noted = state, noted_slot = slot;
      return false;
    });
    JB_NO_UNROLL
    for (; noted_slot < last; ++noted_slot) {
      noted = R::combine(noted, reducer_.lift(column_.term(noted_slot), origin_ + noted_slot));
    }
    return {R::combine(noted, last_term), state};
  }

 private:
  const R& reducer_;
  Column<R> column_;
  int origin_, cells_, cell_pitch_;
};

// The only feature. Its terms move in whole vectors, which halves the instructions for each. So
// `fold` overwrites every cell of the vectors that it touches, and no two threads may share one.
template <class R>
class PackedTerms {
  using T = typename R::Term;
  using State = typename R::State;
  using Cell = CellOf<R>;

 public:
  static constexpr int kUnit = kVectorBytes / sizeof(T);

  // The vectors decide the order in which terms combine, so they count from the array's start and
  // not from an address.
  JB_DEVICE PackedTerms(const ReduceSegmentsPlan& plan, const R& reducer, const Portion& portion,
                        const Strip& strip, int stage)
      : reducer_(reducer),
        origin_(portion.begin),
        terms_(stage),
        cells_(stage + (kCellsInPlace<R> ? 0 : staged_slices_bytes(plan))) {
    if (plan.order.is_given()) {
      start_ordered_strip(plan, portion.row, portion.begin, strip, stage);
      return;
    }
    const int lead_bytes = strip.offset & (kVectorBytes - 1);
    lead_ = lead_bytes / sizeof(T);
    start_vectors<kPortionThreads, /*kAreMany=*/true>({plan.source, plan.source_bytes},
                                   plan.source + (strip.offset - lead_bytes),
                                   whole_vectors(lead_bytes + strip.slots * sizeof(T)),
                                   dynamic_shared() + stage + first_offset<kPortionThreads>());
  }

  // The terms in the first vector that come before the first slot.
  JB_DEVICE int lead() const { return lead_; }

  JB_DEVICE Cell* cell(int slot) const {
    return reinterpret_cast<Cell*>(dynamic_shared() + cells_) + lead_ + slot;
  }

  JB_DEVICE Folded<State> fold(int first, int end, int head_last) const {
    if (first == end) return {R::identity(), R::identity()};
    const int head_vector = vector_start(least(head_last, end - 1));
    const VectorOf<T> head_terms = vector_at(head_vector);
    State state = R::identity(), head = state;

    constexpr int kBatch = least(32 / kUnit, 4);
    const int whole_end = vector_start(end);
    int slot = vector_start(first);
    // The stretch's first slot starts afresh, which discards what lies before it.
    uint32_t starts = (SlotMap::starts_from(first) | 1) << (first - slot);
    JB_NO_UNROLL
    for (; slot < whole_end; slot += kBatch * kUnit, starts = SlotMap::starts_from(least(slot, end))) {
      JB_UNROLL
      for (int i = 0; i < kBatch * kUnit; i += kUnit) {
        if (slot + i >= whole_end) break;
        if (slot + i <= head_vector) head = state;
        const auto wide = widened(vector_at(slot + i));
        Pack<Cell, kUnit> cells;
        JB_UNROLL
        for (int k = 0; k < kUnit; ++k) {
          state = follow<R>(state, reducer_.lift(wide[k], origin_ + slot + i + k), starts >> (i + k) & 1);
          cells[k] = cell_of(reducer_, state);
        }
        using Vectors = Pack<Vector, sizeof(cells) / kVectorBytes>;
        *reinterpret_cast<Vectors*>(cell(slot + i)) = bit_cast<Vectors>(cells);
      }
    }
    if (head_vector == whole_end) head = state;

    // Only the portion's last stretch can end within a vector.
    JB_NO_UNROLL
    for (slot = most(whole_end, first); slot < end; ++slot) {
      const auto term = to_accumulator(load<T>(dynamic_shared() + offset_of(slot)));
      const bool afresh = slot == first || SlotMap::starts_from(slot) & 1;
      state = follow<R>(state, reducer_.lift(term, origin_ + slot), afresh);
      store(cell(slot), cell_of(reducer_, state));
    }

    const auto wide = widened(head_terms);
    JB_UNROLL
    for (int k = 0; k < kUnit; ++k) {
      slot = head_vector + k;
      if (first <= slot && slot <= head_last) head = R::combine(head, reducer_.lift(wide[k], origin_ + slot));
    }
    return {head, state};
  }

 private:
  JB_DEVICE int vector_start(int slot) const { return ((slot + lead_) & -kUnit) - lead_; }

  JB_DEVICE int offset_of(int slot) const { return terms_ + (lead_ + slot) * int{sizeof(T)}; }

  JB_DEVICE VectorOf<T> vector_at(int slot) const {
    return load<VectorOf<T>>(dynamic_shared() + offset_of(slot));
  }

  const R& reducer_;
  int origin_, terms_, cells_, lead_ = 0;
};

}  // namespace baracuda::cuda
