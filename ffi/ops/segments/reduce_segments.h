// Plans the reduction of each segment. Their sum is repeat_interleave's gradient.

#pragma once

#include "ops/segments/partition.h"

namespace baracuda {

// The states that a CPU task keeps on its stack.
inline constexpr int kCpuPartFeatures = 1024;

// The segment that goes on past the end of a piece.
struct Crossing {
  int segment;
  // The further pieces that it reaches, or 0 if it started before this piece or there is none.
  int pieces;
};

// The features that a CUDA thread loads at once. More than eight states for each would spill.
constexpr int wide_vector_size(int width) { return least(kVectorBytes / width, 8); }

struct ReduceSegmentsPlan {
  enum class Kernel { kNone, kStagedSlices, kWideSlices, kElements, kSlices };
  static constexpr std::string_view kKernelNames[] = {
      "none", "reduce_staged_slices", "reduce_wide_slices", "reduce_elements", "reduce_slices"};

  Kernel kernel;
  Partition partition;
  // A complex number is two elements.
  DType dtype;
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes;
  int64_t features;

  // The bytes from slot to slot in a piece that is staged in shared memory.
  int stage_pitch;
  // A block takes one part of the features, with `lanes` threads side by side.
  int lanes;
  Divider by_lanes, by_groups, num_parts;
  uint32_t num_blocks;

  // On CUDA, a segment that crosses from piece to piece is completed in a second pass. These have
  // an entry for each row and each boundary between its pieces, the states one for each feature
  // too.
  int64_t num_boundaries;
  Crossing* crossings;
  std::byte* states_before;
  std::byte* states_after;

  JB_INLINE int64_t boundary_after(const Portion& portion) const {
    return portion.row * (partition.num_pieces - 1) + portion.piece;
  }
};

// cotangent, counts -> result, workspace, with the attribute `features`.
Planned<ReduceSegmentsPlan> plan_sum_segments(const Call& call);

// These choose the kernel, cut the partition and take its workspace, for a result that is not
// empty.
void tune_for_cpu(ReduceSegmentsPlan& plan, Workspace& workspace);
void tune_for_cuda(ReduceSegmentsPlan& plan, Workspace& workspace);

namespace cpu {
void run(const ReduceSegmentsPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const ReduceSegmentsPlan& plan, const Stream& stream);
}

}  // namespace baracuda
