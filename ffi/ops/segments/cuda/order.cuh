// Reads the slices of a reduction at the places that its order names.

#pragma once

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

// Like `start_strip`, with the neutral term in the slots that stand for no slice.
inline __device__ __noinline__ int start_ordered_strip(const ReduceSegmentsPlan& plan,
                                                       int64_t first_row, int first_slot,
                                                       Strip strip, int stage) {
  constexpr int kBatch = 4;
  const std::byte* source = plan.source + strip.first_feature * plan.width;
  const int64_t stride = plan.features * plan.width;
  const int pitch = plan.stage_pitch;
  const RowCopier copier(strip.lanes * plan.width, phase_of(source) | pitch);
  const int step = copier.rows_at_once;
  JB_NO_UNROLL
  for (int slot = copier.first_row; slot < strip.slots;) {
    int64_t slices[kBatch];
    JB_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      slices[k] =
          ordered_slice(plan, first_row, first_slot, least(slot + k * step, strip.slots - 1));
    }
    JB_NO_UNROLL
    for (int k = 0; k < kBatch && slot < strip.slots; ++k, slot += step) {
      std::byte* to = dynamic_shared() + (stage + slot * pitch + copier.offset);
      const std::byte* from = source + slices[0] * stride + copier.offset;
      visit_width(copier.unit, [&]<class Unit>(Unit) {
        if (slices[0] < 0) {
          store(to, load<Unit>(&plan.neutral));
        } else if constexpr (sizeof(Unit) >= 4) {
          __pipeline_memcpy_async(to, from, sizeof(Unit));
        } else {
          store(to, load<Unit>(from));
        }
      });
      JB_UNROLL
      for (int i = 1; i < kBatch; ++i) slices[i - 1] = slices[i];
    }
  }
  return stage;
}

}  // namespace baracuda::cuda
