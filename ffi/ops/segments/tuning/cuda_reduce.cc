// Chooses the kernel of a reduction on CUDA, and cuts it into blocks.

#include "cuda/sizes.h"
#include "ops/segments/reduce_segments.h"
#include "ops/segments/tuning/cuda.h"

namespace baracuda {
namespace {

using cuda::kSectorBytes;

// Narrower slices than this waste much of the sectors that they touch in global memory.
constexpr int64_t kMinWideSliceBytes = 128;
// What a block keeps in shared memory. Two-byte terms take more instructions for each byte, and do
// better with more blocks beside them.
constexpr int64_t staged_bytes(int width) { return width > 2 ? 34 * 1024 : 252 * kPortionThreads; }
// One feature is dealt out in an odd number of vectors for each thread, and may start within one.
constexpr int64_t packed_vectors(int width) { return width > 2 ? 17 : 13; }
constexpr int64_t kFewFeatures = 4, kFewCounts = 600;
// What a block reduces from global memory, and where it also writes more than an eighth of that.
constexpr int64_t kWideBytes = 96 * 1024, kWideBytesIfWritesMany = 64 * 1024;
constexpr int64_t kMaxWideLanes = 16;
// The slices of so many slots of an order are kept in shared memory.
constexpr int64_t kMaxOrderedSlots = 2048;

// The widest part of `columns` that leaves few of a block's threads idle.
int lanes_for(int64_t columns, int64_t max_lanes) {
  int best = 1;
  double best_use = 0;
  const int64_t fewest = ceil_div(columns, max_lanes);
  for (int64_t parts = fewest; parts <= fewest + ceil_div<int64_t>(fewest, 2);
       parts += ceil_div<int64_t>(fewest, 4)) {
    const int64_t lanes = ceil_div(columns, parts);
    const double use = double(columns) / double(parts) * double(kPortionThreads / lanes);
    if (use > 1.1 * best_use) {
      best = static_cast<int>(lanes);
      best_use = use;
    }
  }
  return best;
}

int wide_lanes(const ReduceSegmentsPlan& plan, int64_t max_lanes, bool writes_much) {
  const int vector_size = wide_vector_size(plan.width);
  const int lanes = lanes_for(plan.features / vector_size, max_lanes);
  return writes_much ? round_up(lanes, kSectorBytes / (vector_size * plan.width)) : lanes;
}

// A whole warp on each slice reads memory faster, but leaves twice the states at each boundary
// between pieces. No segment crosses from chunk to chunk, though. So a large row of short segments
// gets chunks that are a block's work, and much longer pieces. Returns whether that suits.
bool cut_short_segments(ReduceSegmentsPlan& plan, const Room& room, bool writes_much) {
  // For each group of a block: the slices that it reads and writes in a chunk, and a piece's slots.
  constexpr int64_t kChunkSlices = 64, kPieceSlots = 192;
  // In a smaller row, the blocks' uneven work costs more than the crossings do.
  constexpr int64_t kLargeRowBytes = 512 << 20, kShortSegment = 16;
  const int64_t size = plan.partition.size, segments = plan.partition.segments;
  if (plan.features < cuda::kWarpSize * wide_vector_size(plan.width) ||
      (size + segments) * plan.features * plan.width < kLargeRowBytes ||
      size > kShortSegment * segments) {
    return false;
  }
  const int lanes = wide_lanes(plan, cuda::kWarpSize, writes_much);
  const int64_t groups = kPortionThreads / lanes, slots = groups * kPieceSlots;
  // What the longer pieces leave of the workspace has to hold the longer table of chunks.
  if (least(slots, kMaxOrderedSlots) < 2 * room.min_slots()) return false;
  set_lanes(plan, lanes, wide_vector_size(plan.width));
  room.cut(plan, slots, kMaxOrderedSlots, groups * kChunkSlices * segments / (size + segments));
  return true;
}

void cut_wide_slices(ReduceSegmentsPlan& plan, const Room& room, bool writes_much) {
  plan.kernel = ReduceSegmentsPlan::Kernel::kWideSlices;
  if (cut_short_segments(plan, room, writes_much)) return;
  set_lanes(plan, wide_lanes(plan, kMaxWideLanes, writes_much), wide_vector_size(plan.width));
  const int vector_bytes = wide_vector_size(plan.width) * plan.width;
  const bool writes_many = plan.partition.size < int64_t{8} * plan.partition.segments;
  const int64_t bytes = writes_many ? kWideBytesIfWritesMany : kWideBytes;
  room.cut(plan, plan.by_groups.divisor * bytes / (kPortionThreads * vector_bytes),
           plan.order.is_given() ? kMaxOrderedSlots : kMaxPieceSlots);
}

void cut_staged_slices(ReduceSegmentsPlan& plan, const Room& room) {
  plan.kernel = ReduceSegmentsPlan::Kernel::kStagedSlices;
  const int64_t cell_bytes = plan.bytes_beside_term();
  const int64_t max_lanes = room.max_staged_lanes(plan.width + cell_bytes);
  set_staged_lanes(
      plan, plan.features <= max_lanes ? plan.features : lanes_for(plan.features, max_lanes));
  const int64_t slot_bytes = plan.stage_pitch + plan.lanes * cell_bytes;
  const auto cut_to = [&](int64_t eighths) {
    int64_t slots = staged_bytes(plan.width) * eighths / 8 / slot_bytes;
    if (plan.features == 1) {
      const int64_t vectors =
          packed_vectors(plan.width) * eighths / 8 * plan.width / slot_bytes | 1;
      slots = (vectors * kPortionThreads - 1) * kVectorBytes / plan.width;
    }
    room.cut(plan, slots, kMaxStagedBytes / slot_bytes);
  };
  // Cells beside the terms would leave a block few of those. Starts need room of their own.
  const Partition& partition = plan.partition;
  cut_to(cell_bytes > 0 ? 12 : partition.starts.is_given() ? 7 : 8);
  // Where the counts take little room, a smaller piece makes way for a sixth block.
  if (cell_bytes == 0 && plan.width > 2 && plan.features <= kFewFeatures &&
      partition.num_chunks > 1 && partition.chunk_segments <= kFewCounts) {
    cut_to(7);
  }
  consider_walking_rows(plan.partition, plan.features * plan.width);
}

}  // namespace

void tune_for_cuda(ReduceSegmentsPlan& plan, Workspace& workspace) {
  Partition& partition = plan.partition;
  const int64_t state_bytes = plan.features * plan.state_bytes;
  const Room room(plan, workspace, 2 * state_bytes + sizeof(Crossing));

  // Short segments make much of the traffic writes. Those are slow where blocks share a sector,
  // and the staged kernel has fewer such blocks.
  const int64_t slice_bytes = plan.features * plan.width;
  const bool writes_much = partition.size < int64_t{3} * partition.segments;
  const bool is_wide = slice_bytes >= kMinWideSliceBytes &&
                       (!writes_much || slice_bytes % kSectorBytes == 0) &&
                       plan.features % wide_vector_size(plan.width) == 0 &&
                       common_alignment(plan.source, plan.result) == kVectorBytes;
  is_wide ? cut_wide_slices(plan, room, writes_much) : cut_staged_slices(plan, room);

  const int64_t boundaries = plan.num_boundaries();
  plan.states_before = workspace.take<std::byte>(2 * boundaries * state_bytes);
  plan.states_after = plan.states_before ? plan.states_before + boundaries * state_bytes : nullptr;
  plan.crossings = workspace.take<Crossing>(boundaries * sizeof(Crossing));
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
}

}  // namespace baracuda
