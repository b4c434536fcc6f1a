// A block's part of its piece's slices, in shared memory.
//
// Whole slices are one span, and are staged as they lie. A part of each is staged as a row of its
// own, `stage_pitch` apart.
//
//   global   |aaaaAAAAaaaa|bbbbBBBBbbbb|ccccCCCCcccc|
//   stage    |AAAA.|BBBB.|CCCC.|
//
// A stage is kept as an offset and not as a pointer, because the compiler would forget that a
// stored pointer is to shared memory, and use slower loads.

#pragma once

#include "cuda/destination.cuh"
#include "cuda/staging.cuh"
#include "ops/segments/slices.h"

namespace baracuda::cuda {

JB_INLINE int staged_slices_bytes(const SlicesPlan& plan) {
  return lined_stage_bytes(plan.partition.max_slots() * plan.stage_pitch);
}

// Some features of consecutive slices.
struct Strip {
  // Of its first element in the array, in bytes.
  int64_t offset;
  int64_t first_feature;
  int lanes, slots;

  JB_DEVICE Strip(const SlicesPlan& plan, const Portion& portion, uint32_t part)
      : first_feature(int64_t{part} * plan.lanes),
        lanes(static_cast<int>(least(plan.features - first_feature, plan.lanes))),
        slots(portion.slots()) {
    const int64_t slice = portion.row * plan.partition.size + portion.begin;
    offset = (slice * plan.features + first_feature) * plan.width;
  }
};

// Starts copying a strip of `array` to the shared memory at `stage`. Returns where it will begin.
JB_DEVICE int start_strip(const SlicesPlan& plan, const std::byte* array, const Strip& strip,
                          int stage) {
  const Input input = {array, plan.source_bytes};
  const std::byte* from = array + strip.offset;
  const int phase = phase_in_line(from);
  if (plan.num_parts.divisor == 1) {
    start_lines<kPortionThreads, /*kIsLong=*/true>(input, from, strip.slots * plan.stage_pitch,
                                                   dynamic_shared() + stage);
  } else {
    start_rows<kPortionThreads>(
        input, from, strip.slots, strip.lanes * plan.width, plan.features * plan.width,
        dynamic_shared() + stage + (phase & -kVectorBytes), plan.stage_pitch);
  }
  return stage + phase;
}

// A thread's place when the block copies rows of `bytes`, in units as wide as `alignment` allows.
struct RowCopier {
  int unit, first_row, rows_at_once, offset;

  JB_DEVICE RowCopier(int bytes, int alignment) {
    alignment |= bytes | kVectorBytes;
    unit = alignment & -alignment;
    const int units = bytes >> (__ffs(unit) - 1);
    first_row = thread_index() / units;
    rows_at_once = kPortionThreads / units;
    offset = (thread_index() - first_row * units) * unit;
    if (first_row >= rows_at_once) first_row = kMaxPieceSlots;
  }
};

// Copies a strip from where it begins in the shared memory to the result.
JB_DEVICE void store_strip(const SlicesPlan& plan, const Strip& strip, int begin) {
  std::byte* to = plan.result + strip.offset;
  const int pitch = plan.stage_pitch;
  if (plan.num_parts.divisor == 1) {
    return store_span<kPortionThreads, /*kBatch=*/4>(to, dynamic_shared() + begin,
                                                     strip.slots * pitch);
  }
  const RowCopier copier(strip.lanes * plan.width, phase_of(to) | begin | pitch);
  const int64_t stride = plan.features * plan.width, step = copier.rows_at_once * stride;
  to += copier.first_row * stride + copier.offset;
  const int end = begin + strip.slots * pitch, staged_step = copier.rows_at_once * pitch;
  visit_width(copier.unit, [&]<class Unit>(Unit) {
    JB_NO_UNROLL
    for (int at = begin + copier.first_row * pitch + copier.offset; at < end;
         at += staged_step, to += step) {
      store_global(to, load<Unit>(dynamic_shared() + at));
    }
  });
}

// The terms that a thread reads from shared memory at once.
inline constexpr int kWalkBatch = 8;

// One feature of a staged strip, or of two for a reducer `R` that takes pairs.
template <class R>
struct Column {
  using T = typename R::Term;

  // In bytes: the first operand's term, the way from there to the second's, and to the next slot.
  int offset, second, pitch;

  JB_DEVICE Column from(int slots) const { return {offset + slots * pitch, second, pitch}; }

  // The compiler would take the batch's steps one by one.
  JB_DEVICE void skip_batch() { offset += opaque(kWalkBatch * pitch); }

  // For a column of `slots`.
  JB_DEVICE Column reversed(int slots) const { return {from(slots - 1).offset, second, -pitch}; }

  JB_DEVICE auto term(int slot) const { return term_at<R>(at(slot), at(slot, second), 0); }

  JB_DEVICE T* at(int slot, int further = 0) const {
    return reinterpret_cast<T*>(dynamic_shared() + (offset + further + slot * pitch));
  }

  // Combines the terms of some slots. The first of the column has the place `origin`.
  JB_DEVICE typename R::State reduce(const R& reducer, int first, int end, int origin = 0) const {
    typename R::State state = R::identity();
    Column next = from(first);
    JB_NO_UNROLL
    for (; first + kWalkBatch <= end; first += kWalkBatch, next.skip_batch()) {
      state = next.combine_batch(reducer, state, origin + first);
    }
    JB_NO_UNROLL
    for (; first < end; ++first, next = next.from(1)) {
      state = R::combine(state, reducer.lift(next.term(0), origin + first));
    }
    return state;
  }

  // Combines the column's first terms into `state`.
  JB_DEVICE typename R::State combine_batch(const R& reducer, typename R::State state,
                                            int origin) const {
    typename R::State lifted[kWalkBatch];
    JB_UNROLL
    for (int k = 0; k < kWalkBatch; ++k) lifted[k] = reducer.lift(term(k), origin + k);
    return combine_all<R>(state, lifted);
  }
};

// Starts copying the strips of a reducer's operands, and returns the first feature's column.
template <class R>
JB_DEVICE Column<R> start_operands(const SlicesPlan& plan, const Strip& strip, int stage) {
  Column<R> column = {start_strip(plan, plan.source, strip, stage), 0, plan.stage_pitch};
  if constexpr (TakesPairs<R>) {
    column.second =
        start_strip(plan, plan.second_source, strip, stage + staged_slices_bytes(plan)) -
        column.offset;
  }
  return column;
}

}  // namespace baracuda::cuda
