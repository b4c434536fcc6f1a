// A thread's view of the terms of repeat_interleave's gradient in shared memory.
//
// A constructor starts copying `lanes` features of `slots` slots from `source` to `stage`, an
// offset into shared memory: of a stored pointer the compiler forgets where it points.
//
// `sum` adds the slots of a range. `close` walks from `first` on with the sum so far, and puts the
// sum of each segment that ends before `closed` in the place of its last term.

#pragma once

#include "cuda/sums.cuh"
#include "ops/segments/cuda/slot_map.cuh"

namespace baracuda::cuda {

// One feature of several.
template <class T>
class StridedTerms {
  using Sum = Accumulator<T>;

 public:
  // The terms in a word of shared memory.
  static constexpr int kUnit = most<int>(4 / sizeof(T), 1);

  JB_DEVICE StridedTerms(const SumSegmentsPlan& plan, const T* source, int slots, int lanes,
                         int stage)
      : pitch_(plan.stage_pitch / sizeof(T)) {
    const Input input = {plan.source, plan.source_bytes};
    if (plan.num_parts.divisor == 1) {
      start_span<kShareThreads>(input, source, slots * pitch_, dynamic_shared() + stage);
    } else {
      start_rows<kShareThreads>(input, reinterpret_cast<const std::byte*>(source), slots,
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

  JB_DEVICE Sum sum(int first, int end) const {
    const T* term = at(first);
    Sum sum = 0;
#pragma unroll 8
    for (int i = 0; i < end - first; ++i) sum += to_accumulator(term[i * pitch_]);
    return sum;
  }

  JB_DEVICE void close(int first, int closed, Sum sum) const {
    T* term = at(first);
    const auto add = [&](T value, bool closes) {
      sum += to_accumulator(value);
      if (closes) {
        *term = from_accumulator<T>(sum);
        sum = 0;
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
      for (int k = 0; k < kBatch; ++k) add(batch[k], starts >> k & 1);
    }
    JB_NO_UNROLL
    for (uint32_t starts = SlotMap::starts_after(slot); slot < closed; ++slot, starts >>= 1) {
      add(*term, starts & 1);
    }
  }

 private:
  int offset_, pitch_;
};

// The only feature. Its terms move in whole vectors, which halves the instructions for each. So
// `close` overwrites every term of the vectors that it touches, and no two threads may share one.
template <class T>
class PackedTerms {
  using Sum = Accumulator<T>;

 public:
  static constexpr int kUnit = kVectorBytes / sizeof(T);

  // The vectors decide the order of the additions, so they count from the array's start and not
  // from an address.
  JB_DEVICE PackedTerms(const SumSegmentsPlan& plan, const T* source, int slots, int /*lanes*/,
                        int stage)
      : offset_(stage), lead_((source - reinterpret_cast<const T*>(plan.source)) & (kUnit - 1)) {
    start_vectors<kShareThreads>({plan.source, plan.source_bytes},
                                 reinterpret_cast<const std::byte*>(source - lead_),
                                 whole_vectors((lead_ + slots) * sizeof(T)),
                                 dynamic_shared() + stage + first_offset<kShareThreads>());
  }

  // The terms in the first vector that come before the first slot.
  JB_DEVICE int lead() const { return lead_; }

  JB_DEVICE T* at(int slot) const {
    return reinterpret_cast<T*>(dynamic_shared() + offset_) + lead_ + slot;
  }

  JB_DEVICE Sum sum(int first, int end) const {
    Sum sum = 0;
    int slot = vector_start(first);
    JB_NO_UNROLL
    for (uint32_t inside = ~0u << (first - slot); slot < end; slot += kUnit, inside = ~0u) {
      const auto wide = widened(load<VectorOf<T>>(at(slot)));
      inside &= __funnelshift_lc(~0u, 0, end - slot);
      JB_UNROLL
      for (int k = 0; k < kUnit; ++k) {
        if (inside >> k & 1) sum += wide[k];
      }
    }
    return sum;
  }

  JB_DEVICE void close(int first, int closed, Sum sum) const {
    if (first == closed) return;
    constexpr int kBatch = least(32 / kUnit, 4);
    JB_NO_UNROLL
    for (int slot = vector_start(first); slot < closed; slot += kBatch * kUnit) {
      // The share's first slot starts a segment, which discards what lies before it.
      const uint32_t starts = SlotMap::starts_from(most(slot, 0)) << most(-slot, 0);
      JB_UNROLL
      for (int i = 0; i < kBatch * kUnit; i += kUnit) {
        if (slot + i >= closed) break;
        auto sums = widened(load<VectorOf<T>>(at(slot + i)));
        JB_UNROLL
        for (int k = 0; k < kUnit; ++k) {
          sums[k] = sum = (starts >> (i + k) & 1 ? 0 : sum) + sums[k];
        }
        store(at(slot + i), rounded<T>(sums));
      }
    }
  }

 private:
  JB_DEVICE int vector_start(int slot) const { return ((slot + lead_) & -kUnit) - lead_; }

  int offset_, lead_;
};

}  // namespace baracuda::cuda
