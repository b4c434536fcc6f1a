// Plans repeat_interleave.

#pragma once

#include "ops/segments/partition.h"

namespace baracuda {

struct DecodePlan {
  Partition partition;
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes;
  Fill fill;

  int64_t slice_bytes;
  // The widest piece in which slices can move.
  int unit_bytes;
  // A slice too large for one block is cut into parts, and then a piece is one slot.
  int part_bytes;
  Divider by_part_bytes, num_parts;
  uint32_t num_blocks;

  JB_INLINE bool has_narrow_slices() const { return slice_bytes < kVectorBytes; }
};

// x, counts, fill_value -> result, workspace, with the attribute `features`.
Planned<DecodePlan> plan_decode(const Call& call);

}  // namespace baracuda
