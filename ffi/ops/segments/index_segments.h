// Plans segment_index.

#pragma once

#include "ops/segments/partition.h"

namespace baracuda {

struct IndexSegmentsPlan {
  enum class Kernel { kNone, kSlots };
  static constexpr std::string_view kKernelNames[] = {"none", "index_slots"};

  Kernel kernel;
  Partition partition;
  int32_t* ids;
  int32_t* positions;
  uint32_t num_blocks;
};

// counts -> ids, positions, workspace.
Planned<IndexSegmentsPlan> plan_segment_index(const Call& call);

// These cut the partition, for results that are not empty.
void tune_for_cpu(IndexSegmentsPlan& plan, const Workspace& workspace);
void tune_for_cuda(IndexSegmentsPlan& plan);

namespace cpu {
void run(const IndexSegmentsPlan& plan, const Threads& threads);
}
namespace cuda {
void run(const IndexSegmentsPlan& plan, const Stream& stream);
}

}  // namespace baracuda
