// Plans repeat_interleave.

#pragma once

#include "ops/segments/partition.h"

namespace baracuda {

struct RepeatInterleavePlan {
  enum class Kernel { kNone, kNarrowSlices, kWideSlices, kSlices };
  static constexpr std::string_view kKernelNames[] = {"none", "repeat_narrow_slices",
                                                      "repeat_wide_slices", "repeat_slices"};

  Kernel kernel;
  Partition partition;
  const std::byte* source;
  std::byte* result;
  int64_t source_bytes, result_bytes;
  Fill fill;

  int64_t slice_bytes;
  // The widest piece in which slices can move.
  int unit_bytes;
  // A slice too large for one block is cut into parts, and then a piece is one slot.
  int part_bytes;
  Divider by_part_bytes, num_parts;
  uint32_t num_blocks;

  // Cuts slices of more than `piece_bytes` into parts, and returns the slots of a piece.
  int64_t cut_slices(int64_t piece_bytes);
};

// x, counts, fill_value -> result, workspace, with the attribute `features`.
Planned<RepeatInterleavePlan> plan_repeat_interleave(const Call& call);

// These choose the kernel and cut the partition, for a result that is not empty.
void tune_for_cpu(RepeatInterleavePlan& plan);
void tune_for_cuda(RepeatInterleavePlan& plan);

namespace cpu {
void run(const RepeatInterleavePlan& plan, const Threads& threads);
}
namespace cuda {
void run(const RepeatInterleavePlan& plan, const Stream& stream);
}

}  // namespace baracuda
