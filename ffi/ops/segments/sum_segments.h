// Plans repeat_interleave's gradient.

#pragma once

#include "ops/segments/partition.h"

namespace baracuda {

// The sums that a CPU task keeps on its stack.
inline constexpr int kCpuPartFeatures = 1024;

// The run that goes on past the end of a piece.
struct Crossing {
  int run;
  // The further pieces that it reaches, or 0 if it started before this piece or there is none.
  int pieces;
};

// The features that a CUDA thread loads at once. More than eight sums for each would spill.
constexpr int segment_vector_size(int width) { return least(kVectorBytes / width, 8); }

struct SumSegmentsPlan {
  Partition partition;
  // A complex number is two elements.
  DType dtype;
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes;
  int64_t features;

  // Whether a CUDA block first copies its piece to shared memory.
  bool staged;
  // The bytes from slot to slot there.
  int stage_pitch;
  // A block takes one part of the features, with `lanes` threads side by side.
  int lanes;
  Divider by_lanes, by_groups, num_parts;
  uint32_t num_blocks;

  // On CUDA, a run that crosses from piece to piece is added up in a second pass. These have an
  // entry for each row and each boundary between its pieces, the sums one for each feature too.
  int64_t num_boundaries;
  Crossing* crossings;
  std::byte* sums_before;
  std::byte* sums_after;

  JB_INLINE int64_t boundary_after(const Share& share) const {
    return share.row * (partition.num_pieces - 1) + share.piece;
  }
};

// cotangent, counts -> result, workspace, with the attribute `features`.
Planned<SumSegmentsPlan> plan_sum_segments(const Call& call);

}  // namespace baracuda
