// Cuts the work on segments into tasks for the CPU.

#include "ops/segments/index_segments.h"
#include "ops/segments/reduce_segments.h"
#include "ops/segments/repeat_interleave.h"
#include "ops/segments/scan_segments.h"
#include "ops/segments/softmax_segments.h"

namespace baracuda {
namespace {

// What a task takes at most.
constexpr int64_t kChunkSegments = 16 * 1024, kPieceBytes = 256 * 1024;

// A task takes whole segments, as many as fill a piece on average, unless the workspace is too
// small for a table of so many chunks.
void cut_into_whole_segments(Partition& partition, int64_t slot_bytes, const Workspace& workspace) {
  const int64_t slots = kPieceBytes / slot_bytes, size = most(partition.size, 1);
  const int64_t most_chunks = most<int64_t>(workspace.size() / partition.rows / sizeof(int32_t), 1);
  partition.cut_counts(
      most(std::clamp<int64_t>(slots * partition.segments / size, 1, kChunkSegments),
           ceil_div<int64_t>(partition.segments, most_chunks)));
  partition.cut_slots(kMaxInt32, slots / size);
}

void cut_slices(SlicesPlan& plan, Workspace& workspace) {
  plan.lanes = static_cast<int>(least(plan.features, kCpuPartFeatures));
  plan.num_parts = Divider(check_block_count(ceil_div(plan.features, plan.lanes)));
  cut_into_whole_segments(plan.partition, plan.lanes * plan.width, workspace);
  plan.partition.chunk_table = workspace.take<int32_t>(plan.partition.table_bytes());
}

}  // namespace

void tune_for_cpu(RepeatInterleavePlan& plan) {
  plan.kernel = RepeatInterleavePlan::Kernel::kSlices;
  plan.partition.cut_counts(kChunkSegments);
  plan.partition.cut_slots(plan.cut_slices(kPieceBytes), kMaxInt32);
}

void tune_for_cpu(ReduceSegmentsPlan& plan, Workspace& workspace) {
  using enum ReduceSegmentsPlan::Kernel;
  plan.kernel = plan.features == 1 && !plan.order.is_given() ? kElements : kSlices;
  cut_slices(plan, workspace);
}

void tune_for_cpu(ScanSegmentsPlan& plan, Workspace& workspace) { cut_slices(plan, workspace); }

void tune_for_cpu(SoftmaxSegmentsPlan& plan, Workspace& workspace) { cut_slices(plan, workspace); }

void tune_for_cpu(IndexSegmentsPlan& plan, const Workspace& workspace) {
  cut_into_whole_segments(plan.partition, 2 * sizeof(int32_t), workspace);
}

}  // namespace baracuda
