// Cuts the scan and the softmax into blocks for CUDA.

#include "cuda/sizes.h"
#include "ops/segments/scan_segments.h"
#include "ops/segments/softmax_segments.h"
#include "ops/segments/tuning/cuda.h"

namespace baracuda {
namespace {

// A piece's terms in shared memory, and the states that a softmax keeps beside them.
constexpr int64_t kStagedBytes = 32 * 1024, kCellBytes = 16 * 1024;
// The widest slices that are taken whole, and the parts of wider ones. A softmax has narrower
// parts: its pieces are then longer, and it reads fewer segments twice.
constexpr int64_t kScanWholeBytes = 512, kScanPartBytes = 256;
constexpr int64_t kSoftmaxWholeBytes = 256, kSoftmaxPartBytes = 128;

// Returns the bytes that the blocks pass on at each boundary.
int64_t node_bytes(const RelayPlan& plan) { return 2 * plan.features * plan.state_bytes; }

// Parts are whole sectors, so that no two blocks write to one where the slices are aligned.
int64_t lanes_for(const RelayPlan& plan, const Room& room, int64_t whole_bytes, int64_t part_bytes) {
  if (plan.features <= least(whole_bytes / plan.width, room.max_staged_lanes())) return plan.features;
  const int64_t sector = least<int64_t>(cuda::kSectorBytes / plan.width, room.max_staged_lanes());
  const int64_t sectors = ceil_div(plan.features, sector);
  const int64_t widest = least(part_bytes / plan.width, room.max_staged_lanes()) / sector;
  return ceil_div(sectors, ceil_div(sectors, widest)) * sector;
}

// Takes the workspace, with `record_bytes` more to clear for each boundary. Returns those.
std::byte* take_workspace(RelayPlan& plan, Workspace& workspace, int64_t record_bytes) {
  const int64_t boundaries = plan.num_boundaries();
  const int64_t counter_bytes = boundaries > 0 ? sizeof(uint64_t) : 0;
  plan.cleared_bytes = counter_bytes + boundaries * (node_bytes(plan) + record_bytes);
  plan.counter = workspace.take<uint64_t>(counter_bytes);
  plan.relay_words = workspace.take<uint64_t>(boundaries * node_bytes(plan));
  std::byte* records = workspace.take<std::byte>(boundaries * record_bytes);
  plan.partition.chunk_table = workspace.take<int32_t>(plan.partition.table_bytes());
  return records;
}

}  // namespace

void tune_for_cuda(ScanSegmentsPlan& plan, Workspace& workspace) {
  const Room room(plan, workspace, node_bytes(plan));
  const int64_t lanes = lanes_for(plan, room, KNOB("WHOLE", kScanWholeBytes), KNOB("PART", kScanPartBytes));
  const int64_t slots = set_staged_lanes(plan, lanes, KNOB("STAGED", kStagedBytes));
  room.cut(plan, slots, kMaxStagedBytes / plan.operands / plan.stage_pitch);
  take_workspace(plan, workspace, 0);
}

void tune_for_cuda(SoftmaxSegmentsPlan& plan, Workspace& workspace) {
  const Room room(plan, workspace, node_bytes(plan) + sizeof(OpenFragment));
  const int64_t lanes = lanes_for(plan, room, KNOB("WHOLE", kSoftmaxWholeBytes), KNOB("PART", kSoftmaxPartBytes));
  const int64_t slots = set_staged_lanes(plan, lanes, KNOB("STAGED", kStagedBytes));
  room.cut(plan, slots, kMaxStagedBytes / plan.operands / plan.stage_pitch, KNOB("CELLS", kCellBytes));
  plan.open_fragments =
      reinterpret_cast<OpenFragment*>(take_workspace(plan, workspace, sizeof(OpenFragment)));
}

}  // namespace baracuda
