// Cuts the work on segments into tasks for the CPU.

#include "ops/segments/reduce_segments.h"
#include "ops/segments/repeat_interleave.h"

namespace baracuda {
namespace {

// What a task takes at most.
constexpr int64_t kChunkSegments = 16 * 1024, kPieceBytes = 256 * 1024;
// The workspace's table has room for chunks of half this length.
constexpr int64_t kMinChunkSegments = 64;

}  // namespace

void tune_for_cpu(RepeatInterleavePlan& plan) {
  plan.kernel = RepeatInterleavePlan::Kernel::kSlices;
  plan.partition.cut_counts(kChunkSegments);
  plan.partition.cut_slots(plan.cut_slices(kPieceBytes), kMaxInt32);
}

// A task reduces whole segments, and takes as many as fill a piece on average.
void tune_for_cpu(ReduceSegmentsPlan& plan, Workspace& workspace) {
  Partition& partition = plan.partition;
  using enum ReduceSegmentsPlan::Kernel;
  plan.kernel = plan.features == 1 ? kElements : kSlices;
  plan.lanes = static_cast<int>(least(plan.features, kCpuPartFeatures));
  plan.num_parts = Divider(check_block_count(ceil_div(plan.features, plan.lanes)));
  const int64_t slots = kPieceBytes / (plan.lanes * width_of(plan.dtype));
  const int64_t segments = slots * partition.segments / most(partition.size, 1);
  partition.cut_counts(std::clamp(segments, kMinChunkSegments, kChunkSegments));
  partition.cut_slots(kMaxInt32, slots / most(partition.size, 1));
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
}

}  // namespace baracuda
