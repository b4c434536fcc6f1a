// Reads the slices of a reduction at the places that its order names.

#pragma once

#include "ops/segments/cuda/holes.cuh"
#include "ops/segments/cuda/staged_slices.cuh"
#include "ops/segments/reduce_segments.h"

namespace baracuda::cuda {

// The slice that a slot of the portion stands for, numbered through the whole source, or -1.
JB_DEVICE int64_t ordered_slice(const ReduceSegmentsPlan& plan, int64_t first_row, int first_slot,
                                uint32_t slot) {
  // In a portion of several rows, each row is a piece.
  const int inner = plan.partition.by_piece_slots.take_digit(slot);
  const int place = plan.place_of(first_row + slot, first_slot + inner);
  return place < 0 ? -1 : (first_row + slot) * plan.axis_length + place;
}

// Like `start_strip`, and marks the slots that stand for no slice. It starts with a barrier.
inline __device__ __noinline__ int start_ordered_strip(const ReduceSegmentsPlan& plan,
                                                       int64_t first_row, int first_slot,
                                                       Strip strip, Holes holes, int stage) {
  constexpr int kBatch = 8;
  __syncthreads();
  const std::byte* source = plan.source + strip.first_feature * plan.width;
  const int64_t stride = plan.features * plan.width;
  const int pitch = plan.stage_pitch;
  const auto copy_rows = [&]<class Unit>(Unit, int first, int step, int offset) {
    JB_NO_UNROLL
    for (int slot = first; slot < strip.slots; slot += kBatch * step) {
      int64_t slices[kBatch];
      JB_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        slices[k] = ordered_slice(plan, first_row, first_slot, least(slot + k * step, strip.slots - 1));
      }
      JB_UNROLL
      for (int k = 0, own = slot; k < kBatch && own < strip.slots; ++k, own += step) {
        std::byte* to = dynamic_shared() + (stage + own * pitch + offset);
        if (slices[k] < 0) {
          if (offset == 0) holes.flip(own);
        } else if constexpr (sizeof(Unit) >= 4) {
          __pipeline_memcpy_async(to, source + slices[k] * stride + offset, sizeof(Unit));
        } else {
          store(to, load<Unit>(source + slices[k] * stride + offset));
        }
      }
    }
  };
  lay_over_rows(strip.lanes * plan.width, phase_of(source) | pitch, copy_rows);
  return stage;
}

// Starts copying a reduction's strip, with or without an order.
template <class R>
JB_DEVICE Column<R> start_terms(const ReduceSegmentsPlan& plan, const Portion& portion,
                                const Strip& strip, const Holes& holes, int stage) {
  if (!plan.order.is_given()) return start_operands<R>(plan, strip, stage);
  return {start_ordered_strip(plan, portion.row, portion.begin, strip, holes, stage), 0,
          plan.stage_pitch};
}

}  // namespace baracuda::cuda
