// Cuts the scan and the softmax into blocks for CUDA.

#include "cuda/sizes.h"
#include "ops/segments/scan_segments.h"
#include "ops/segments/softmax_segments.h"
#include "ops/segments/tuning/cuda.h"

namespace baracuda {
namespace {

// A piece's terms in shared memory, and the states that a softmax keeps beside them.
constexpr int64_t kScanBytes = 32 * 1024, kSoftmaxBytes = 40 * 1024;
// Short segments need more states, and leave room for them with fewer terms.
constexpr int64_t kFewStatesBytes = 6 * 1024, kManyStatesBytes = 20 * 1024;
// The widest slices that are taken whole, and the parts of wider ones. A softmax has narrower
// parts: its pieces are then longer, and it reads fewer segments twice.
constexpr int64_t kScanWholeBytes = 512, kScanPartBytes = 256;
constexpr int64_t kSoftmaxWholeBytes = 256, kSoftmaxPartBytes = 128;
// One block reading more pieces again would hold its shared memory for too long.
constexpr int kMaxShortPieces = 4;

// Returns the bytes that the blocks pass on at each boundary.
int64_t node_bytes(const RelayPlan& plan) { return 2 * plan.features * plan.state_bytes; }

// Parts are whole sectors, so that no two blocks write to one where the slices are aligned.
int64_t lanes_for(const RelayPlan& plan, const Room& room, int64_t whole_bytes, int64_t part_bytes) {
  const int64_t max_lanes = room.max_staged_lanes(plan.width);
  if (plan.features <= least(whole_bytes / plan.width, max_lanes)) return plan.features;
  const int64_t sector = least<int64_t>(cuda::kSectorBytes / plan.width, max_lanes);
  const int64_t sectors = ceil_div(plan.features, sector);
  const int64_t widest = least(part_bytes / plan.width, max_lanes) / sector;
  return ceil_div(sectors, ceil_div(sectors, widest)) * sector;
}

// The slots of a piece of about `bytes`. A group walks an odd number of banks' worth of them, in
// batches of eight and then one by one.
int64_t slots_in(const RelayPlan& plan, int64_t bytes) {
  const int64_t slots = bytes / plan.operands / plan.stage_pitch, groups = plan.by_groups.divisor;
  const int64_t unit = most(cuda::kBankBytes / plan.width, 1);
  return slots < 16 * groups ? slots : groups * (slots / groups / 8 * 8 + unit);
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
  set_staged_lanes(plan, lanes);
  const int64_t slots = slots_in(plan, KNOB("STAGED", kScanBytes));
  room.cut(plan, slots, kMaxStagedBytes / plan.operands / plan.stage_pitch);
  take_workspace(plan, workspace, 0);
}

void tune_for_cuda(SoftmaxSegmentsPlan& plan, Workspace& workspace) {
  const Room room(plan, workspace, node_bytes(plan) + sizeof(OpenFragment));
  const int64_t lanes = lanes_for(plan, room, KNOB("WHOLE", kSoftmaxWholeBytes), KNOB("PART", kSoftmaxPartBytes));
  set_staged_lanes(plan, lanes);
  const Partition& partition = plan.partition;
  const int64_t few = KNOB("CELLS", kFewStatesBytes), budget = KNOB("STAGED", kSoftmaxBytes) + few;
  // The states that a piece has on average, for each byte of its terms.
  const double ratio = double(partition.segments) * partition.fragments_per_segment() * plan.state_bytes /
                       (double(partition.size) * plan.width * plan.operands);
  const auto states_bytes = std::clamp(int64_t(budget * ratio / (1 + ratio)), few, KNOB("MANY", kManyStatesBytes));
  room.cut(plan, slots_in(plan, budget - states_bytes), kMaxStagedBytes / plan.operands / plan.stage_pitch, states_bytes);
  plan.max_short_pieces = plan.num_parts.divisor == 1 ? KNOB("SHORT", kMaxShortPieces) : 1;
  plan.open_fragments =
      reinterpret_cast<OpenFragment*>(take_workspace(plan, workspace, sizeof(OpenFragment)));
}

}  // namespace baracuda
