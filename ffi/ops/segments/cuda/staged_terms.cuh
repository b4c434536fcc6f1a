// The terms of a piece in shared memory, as one thread sees them. There is a class for slices of
// several features and a faster one for a single feature, with the same members. `R` is a reducer.
//
// The constructor starts the copy to shared memory. `reduce` combines the terms of some slots.
// `close` walks along the thread's slots, and overwrites the last term of each fragment with that
// fragment's result. The block then collects the results from those places.
//
//   fragments     a  a  b  b  b  c  c      c goes on, so `closed` is its first slot
//   terms         1  2  3  4  5  6  7
//   after close   .  3  .  . 12  6  7      `.` may hold anything
//
// The stage is kept as an offset and not as a pointer, because the compiler would forget that a
// stored pointer is to shared memory, and use slower loads.

#pragma once

#include "cuda/reduce.cuh"
#include "ops/segments/cuda/slot_map.cuh"
#include "ops/segments/reduce_segments.h"

namespace baracuda::cuda {

// One feature of several.
template <class R>
class StridedTerms {
  using T = typename R::Term;
  using State = typename R::State;

 public:
  // The terms in a word of shared memory.
  static constexpr int kUnit = most<int>(4 / sizeof(T), 1);

  JB_DEVICE StridedTerms(const ReduceSegmentsPlan& plan, const T* source, int slots, int lanes,
                         int stage)
      : pitch_(plan.stage_pitch / sizeof(T)) {
    const Input input = {plan.source, plan.source_bytes};
    if (plan.num_parts.divisor == 1) {
      start_span<kPortionThreads>(input, source, slots * pitch_, dynamic_shared() + stage);
    } else {
      start_rows<kPortionThreads>(input, reinterpret_cast<const std::byte*>(source), slots,
                                  lanes * sizeof(T), plan.features * sizeof(T),
                                  dynamic_shared() + stage, plan.stage_pitch);
    }
    uint32_t number = thread_index();
    offset_ = stage + phase_of(source) + plan.by_lanes.take_digit(number) * sizeof(T);
  }

  JB_DEVICE int lead() const { return 0; }

  JB_DEVICE T* at(int slot) const {
    return reinterpret_cast<T*>(dynamic_shared() + offset_) + slot * pitch_;
  }

  JB_DEVICE State reduce(int first, int end) const {
    const T* term = at(first);
    State state = R::identity();
#pragma unroll 8
    for (int i = 0; i < end - first; ++i)
      state = R::combine(state, to_accumulator(term[i * pitch_]));
    return state;
  }

  JB_DEVICE void close(int first, int closed, State state) const {
    T* term = at(first);
    const auto take = [&](T value, bool closes) {
      state = R::combine(state, to_accumulator(value));
      if (closes) {
        *term = R::finish(state);
        state = R::identity();
      }
      term += pitch_;
    };
    constexpr int kBatch = 8;
    int slot = first;
    JB_NO_UNROLL
    for (; slot + kBatch <= closed; slot += kBatch) {
      const uint32_t starts = SlotMap::starts_after(slot);
      T batch[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) batch[k] = term[k * pitch_];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) take(batch[k], starts >> k & 1);
    }
    JB_NO_UNROLL
    for (uint32_t starts = SlotMap::starts_after(slot); slot < closed; ++slot, starts >>= 1) {
      take(*term, starts & 1);
    }
  }

 private:
  int offset_, pitch_;
};

// The only feature. Its terms move in whole vectors, which halves the instructions for each. So
// `close` overwrites every term of the vectors that it touches, and no two threads may share one.
template <class R>
class PackedTerms {
  using T = typename R::Term;
  using State = typename R::State;

 public:
  static constexpr int kUnit = kVectorBytes / sizeof(T);

  // The vectors decide the order in which terms combine, so they count from the array's start and
  // not from an address.
  JB_DEVICE PackedTerms(const ReduceSegmentsPlan& plan, const T* source, int slots, int /*lanes*/,
                        int stage)
      : offset_(stage), lead_((source - reinterpret_cast<const T*>(plan.source)) & (kUnit - 1)) {
    start_vectors<kPortionThreads>({plan.source, plan.source_bytes},
                                   reinterpret_cast<const std::byte*>(source - lead_),
                                   whole_vectors((lead_ + slots) * sizeof(T)),
                                   dynamic_shared() + stage + first_offset<kPortionThreads>());
  }

  // The terms in the first vector that come before the first slot.
  JB_DEVICE int lead() const { return lead_; }

  JB_DEVICE T* at(int slot) const {
    return reinterpret_cast<T*>(dynamic_shared() + offset_) + lead_ + slot;
  }

  JB_DEVICE State reduce(int first, int end) const {
    State state = R::identity();
    int slot = vector_start(first);
    JB_NO_UNROLL
    for (uint32_t inside = ~0u << (first - slot); slot < end; slot += kUnit, inside = ~0u) {
      const auto wide = widened(load<VectorOf<T>>(at(slot)));
      inside &= __funnelshift_lc(~0u, 0, end - slot);
      JB_UNROLL
      for (int k = 0; k < kUnit; ++k) {
        if (inside >> k & 1) state = R::combine(state, wide[k]);
      }
    }
    return state;
  }

  JB_DEVICE void close(int first, int closed, State state) const {
    if (first == closed) return;
    constexpr int kBatch = least(32 / kUnit, 4);
    JB_NO_UNROLL
    for (int slot = vector_start(first); slot < closed; slot += kBatch * kUnit) {
      // The portion's first slot starts a fragment, which discards what lies before it.
      const uint32_t starts = SlotMap::starts_from(most(slot, 0)) << most(-slot, 0);
      JB_UNROLL
      for (int i = 0; i < kBatch * kUnit; i += kUnit) {
        if (slot + i >= closed) break;
        auto states = widened(load<VectorOf<T>>(at(slot + i)));
        JB_UNROLL
        for (int k = 0; k < kUnit; ++k) {
          states[k] = state = R::combine(starts >> (i + k) & 1 ? R::identity() : state, states[k]);
        }
        store(at(slot + i), finished<R>(states));
      }
    }
  }

 private:
  JB_DEVICE int vector_start(int slot) const { return ((slot + lead_) & -kUnit) - lead_; }

  int offset_, lead_;
};

}  // namespace baracuda::cuda
