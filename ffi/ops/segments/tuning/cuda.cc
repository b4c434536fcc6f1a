#include "ops/segments/tuning/cuda.h"

#include <cmath>

#include "base/require.h"
#include "cuda/sizes.h"

namespace baracuda {
namespace {

// The counts of so many segments add up to nearer their mean.
constexpr int64_t kSteadySegments = 800;
constexpr double kSteadySlack = 0.08;
// Blocks walk whole rows only where there are more than the blocks that run at once.
constexpr int64_t kMinWalkedRows = 1200;
constexpr int64_t kFewBytesPerSegment = 32;

// Every piece scans its whole chunk, so where a piece has few segments the chunks are shorter.
constexpr int64_t kPiecesPerChunk = 16, kFewestChunkSegments = 256;
// With staged slices so large, a shorter chunk has enough work even if its segments are short. A
// long row of them takes one of under three counts for each thread.
constexpr int64_t kLargeSliceBytes = 12, kLargeSlicesChunkSegments = 300;

// Starts make each count take twice the work and the shared memory.
constexpr int64_t kPlacedChunkSegments = 600;
// For aligning what is taken from the workspace, and the relay's counter.
constexpr int64_t kSpareBytes = 32;

}  // namespace

void cut(Partition& partition, int64_t min_segments, int64_t max_segments, int64_t max_slots,
         double slack) {
  const double segments_per_piece =
      double(max_slots) * most(partition.segments, 1) / most(partition.size, 1);
  const double most_pieces = most(std::floor(max_segments / segments_per_piece + slack), 1);
  const double pieces =
      least(std::ceil(min_segments / segments_per_piece + slack), most_pieces) - slack;
  const auto fitting =
      int64_t(std::clamp<double>(pieces * segments_per_piece, min_segments / 2, max_segments));
  partition.cut_counts(partition.segments <= 2 * fitting ? max_segments : fitting);
  // Short segments leave a chunk few slots, and smaller pieces leave room for more blocks.
  const int64_t chunk_slots =
      int64_t{partition.size} * partition.chunk_segments / most(partition.segments, 1);
  const bool has_chunks = partition.num_chunks > 1;
  if (has_chunks) max_slots = least(max_slots, most(chunk_slots * 5 / 4, kMaxChunkSegments));
  partition.cut_slots(max_slots, kMaxPortionRows);
}

// Filling the table reads the counts a second time, which matters if they are much of the data.
void consider_walking_rows(Partition& partition, int64_t slice_bytes) {
  const bool table_is_costly = partition.num_chunks > 1 && !partition.counts.shared &&
                               slice_bytes < kVectorBytes &&
                               (int64_t{partition.segments} + partition.size) * slice_bytes <
                                   kFewBytesPerSegment * partition.segments;
  partition.walks_rows = table_is_costly && partition.rows >= kMinWalkedRows;
  if (partition.walks_rows) partition.num_portions = partition.rows;
}

Room::Room(const SlicesPlan& plan, const Workspace& workspace, int64_t boundary_bytes,
           bool keeps_states)
    : workspace_bytes_(workspace.size()), operands_(plan.operands) {
  const Partition& partition = plan.partition;
  const int64_t shortest_chunk = (keeps_states ? kFewestKeptSegments : kFewestChunkSegments) / 2;
  const int64_t table_bytes =
      ceil_div<int64_t>(partition.segments, shortest_chunk) * sizeof(int32_t);
  const int64_t room = most((workspace.size() - kSpareBytes) / partition.rows - table_bytes, 0);
  min_slots_ = most(ceil_div<int64_t>(partition.size, 1 + room / boundary_bytes), 1);
}

int64_t Room::max_staged_lanes(int64_t element_bytes) const {
  const int64_t pitch = kMaxStagedBytes / operands_ / min_slots_;
  return std::clamp<int64_t>((pitch - 2 * kVectorBytes) / element_bytes, 1, kPortionThreads);
}

void Room::cut(SlicesPlan& plan, int64_t slots, int64_t max_slots, int64_t max_segments) const {
  Partition& partition = plan.partition;
  require(min_slots_ <= least(max_slots, kMaxPieceSlots), "the workspace of ", workspace_bytes_,
          " bytes is too small; it should be 2% of the operands");
  slots = std::clamp<int64_t>(slots, min_slots_, least(max_slots, kMaxPieceSlots));

  max_segments =
      least<int64_t>(max_segments, kMaxChunkSegments / partition.fragments_per_segment());
  const int64_t segments_per_piece = slots * partition.segments / most(partition.size, 1);
  // More chunks than a block has threads would take another launch.
  const int64_t wanted = most(kPiecesPerChunk * segments_per_piece,
                              ceil_div<int64_t>(partition.segments, kPortionThreads));
  int64_t enough = partition.starts.is_given() ? kPlacedChunkSegments : kMinChunkSegments;
  if (partition.segments > 2 * kMinChunkSegments && plan.stage_pitch >= kLargeSliceBytes) {
    enough = kLargeSlicesChunkSegments;
  }
  const int64_t min_segments = std::clamp(wanted, kFewestChunkSegments, enough);
  baracuda::cut(partition, least(min_segments, max_segments), max_segments, slots,
                segments_per_piece >= kSteadySegments ? kSteadySlack : kSlack);
}

void set_lanes(SlicesPlan& plan, int64_t lanes, int vector_size) {
  plan.lanes = static_cast<int>(lanes);
  plan.by_lanes = Divider(lanes);
  plan.by_groups = Divider(kPortionThreads / lanes);
  plan.num_parts = Divider(check_block_count(ceil_div(plan.features, lanes * vector_size)));
}

void set_staged_lanes(SlicesPlan& plan, int64_t lanes) {
  set_lanes(plan, lanes);
  // Parts are copied in whole vectors, which must not overlap.
  const int64_t slice_bytes = plan.features * plan.width, part_bytes = lanes * plan.width;
  const bool is_aligned =
      common_alignment(slice_bytes, part_bytes, plan.source, plan.second_source) == kVectorBytes;
  const int64_t apart = part_bytes + (is_aligned ? 0 : kVectorBytes - plan.width);
  const int64_t pitch = apart + ((slice_bytes - apart) & (kVectorBytes - 1));
  plan.stage_pitch = static_cast<int>(lanes == plan.features ? slice_bytes : pitch);
}

}  // namespace baracuda
