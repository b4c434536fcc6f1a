// A block's part of its piece's slices, in shared memory.
//
// Whole slices are one span, and are staged as they lie. A part of each is staged as a row of its
// own, `stage_pitch` apart.
//
//   global   |aaaaAAAAaaaa|bbbbBBBBbbbb|ccccCCCCcccc|
//   stage    |AAAA.|BBBB.|CCCC.|
//
// A stage is kept as an offset and not as a pointer, because the compiler would forget that a
// stored pointer is to shared memory, and use slower loads. The copies do not depend on the
// reducer, so each is compiled once and not into every kernel.

#pragma once

#include "cuda/destination.cuh"
#include "cuda/staging.cuh"
#include "ops/segments/slices.h"

namespace baracuda::cuda {

JB_INLINE int staged_slices_bytes(const SlicesPlan& plan) {
  return stage_bytes(plan.partition.max_slots() * plan.stage_pitch);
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
inline __device__ __noinline__ int start_strip(const SlicesPlan& plan, const std::byte* array,
                                               Strip strip, int stage) {
  const Input input = {array, plan.source_bytes};
  const std::byte* from = array + strip.offset;
  if (plan.num_parts.divisor == 1) {
    start_span<kPortionThreads>(input, from, strip.slots * plan.stage_pitch,
                                dynamic_shared() + stage);
  } else {
    start_rows<kPortionThreads>(input, from, strip.slots, strip.lanes * plan.width,
                                plan.features * plan.width, dynamic_shared() + stage,
                                plan.stage_pitch);
  }
  return stage + phase_of(from);
}

// Lays the block's threads over rows of `bytes`, in units as wide as `alignment` allows. Calls
// `visit(unit, first_row, rows_at_once, offset)` in those that have a place, with a value of the
// unit's type.
template <class Visit>
JB_DEVICE void lay_over_rows(int bytes, uintptr_t alignment, Visit visit) {
  alignment |= bytes | kVectorBytes;
  visit_width(alignment & -alignment, [&]<class Unit>(Unit unit) {
    const int units = bytes / sizeof(Unit), row = thread_index() / units;
    const int step = kPortionThreads / units;
    if (row < step) visit(unit, row, step, (thread_index() - row * units) * int{sizeof(Unit)});
  });
}

// Copies a strip from where it begins in the shared memory to the result.
inline __device__ __noinline__ void store_strip(const SlicesPlan& plan, Strip strip, int begin) {
  std::byte* to = plan.result + strip.offset;
  const std::byte* from = dynamic_shared() + begin;
  const int pitch = plan.stage_pitch;
  if (plan.num_parts.divisor == 1) return store_span<kPortionThreads>(to, from, strip.slots * pitch);
  const int64_t stride = plan.features * plan.width;
  lay_over_rows(strip.lanes * plan.width, phase_of(to) | begin | pitch,
                [&]<class Unit>(Unit, int first, int step, int offset) {
                  std::byte* next = to + first * stride + offset;
#pragma unroll 4
                  for (int slot = first; slot < strip.slots; slot += step, next += step * stride) {
                    store_global(next, load<Unit>(from + slot * pitch + offset));
                  }
                });
}

// One feature of a staged strip, or of two for a reducer `R` that takes pairs.
template <class R>
struct Column {
  using T = typename R::Term;

  // In bytes: the first operand's term, the way from there to the second's, and to the next slot.
  int offset, second, pitch;

  JB_DEVICE Column from(int slots) const { return {offset + slots * pitch, second, pitch}; }

  // For a column of `slots`.
  JB_DEVICE Column reversed(int slots) const { return {from(slots - 1).offset, second, -pitch}; }

  JB_DEVICE auto term(int slot) const { return term_at<R>(at(slot), at(slot, second), 0); }

  JB_DEVICE T* at(int slot, int further = 0) const {
    return reinterpret_cast<T*>(dynamic_shared() + (offset + further + slot * pitch));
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
