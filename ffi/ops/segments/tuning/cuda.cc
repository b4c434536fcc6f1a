// Cuts the work on segments into blocks for CUDA. The constants were tuned on an H100, against the
// tables and the sweep of `python -m benchmarks`.

#include <cmath>

#include "base/reducers.h"
#include "cuda/sizes.h"
#include "ops/segments/reduce_segments.h"
#include "ops/segments/repeat_interleave.h"

namespace baracuda {
namespace {

using cuda::kSectorBytes;

// One long segment makes the counts seem larger than most are, and shorter chunks would then be
// many.
constexpr int64_t kMinChunkSegments = 896;
// The part of a piece that is left for a chunk's counts being larger than the mean.
constexpr double kSlack = 0.125;
// Blocks walk whole rows only where there are more than the blocks that run at once.
constexpr int64_t kMinWalkedRows = 1200;
constexpr int64_t kFewBytesPerSegment = 32;

// Where a row has several chunks, most of them are made to nearly fill whole pieces. A single chunk
// needs no table, which is worth scanning it again for each of a few pieces.
void cut(Partition& partition, int64_t slice_bytes, int64_t min_segments, int64_t max_segments,
         int64_t max_slots) {
  const double segments_per_piece =
      double(max_slots) * most(partition.segments, 1) / most(partition.size, 1);
  const double pieces = std::ceil(min_segments / segments_per_piece + kSlack) - kSlack;
  const auto fitting =
      int64_t(std::clamp<double>(pieces * segments_per_piece, min_segments, max_segments));
  partition.cut_counts(partition.segments <= 2 * fitting ? max_segments : fitting);
  // Short segments leave a chunk few slots, and smaller pieces leave room for more blocks.
  const int64_t chunk_slots =
      int64_t{partition.size} * partition.chunk_segments / most(partition.segments, 1);
  const bool has_chunks = partition.num_chunks > 1;
  if (has_chunks) max_slots = least(max_slots, most(chunk_slots * 5 / 4, kMaxChunkSegments));
  partition.cut_slots(max_slots, kMaxPortionRows);

  // Filling the table reads the counts a second time, which matters if they are much of the data.
  const bool table_is_costly = has_chunks && !partition.counts.shared &&
                               slice_bytes < kVectorBytes &&
                               (int64_t{partition.segments} + partition.size) * slice_bytes <
                                   kFewBytesPerSegment * partition.segments;
  partition.walks_rows = table_is_costly && partition.rows >= kMinWalkedRows;
  if (partition.walks_rows) partition.num_portions = partition.rows;
}

// Narrower slices than this waste much of the sectors that they touch in global memory.
constexpr int64_t kMinDirectSliceBytes = 192;
// What a block reduces from shared memory. Two-byte terms take more instructions for each byte, and
// do better with more blocks beside them.
constexpr int64_t staged_bytes(int width) { return width > 2 ? 34 * 1024 : 252 * kPortionThreads; }
// One feature is dealt out in an odd number of vectors for each thread, and may start within one.
constexpr int64_t packed_bytes(int width) {
  return ((width > 2 ? 17 : 13) * kPortionThreads - 1) * kVectorBytes;
}
constexpr int64_t kMaxStagedBytes = 60 * 1024;
// What a block reduces from global memory.
constexpr int64_t kDirectBytes = 96 * 1024;
// Wider parts would leave a piece too few slots for what its partial states cost.
constexpr int64_t max_staged_lanes(int width) {
  return width == 1 ? 96 : least(512 / width, kPortionThreads);
}
constexpr int64_t kMaxDirectLanes = 16;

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

// Chooses a reduction's kernel and the features of a block. Returns the slots that a piece should
// have, and the most that it can.
std::pair<int64_t, int64_t> choose_lanes(ReduceSegmentsPlan& plan) {
  const Partition& partition = plan.partition;
  const int width = width_of(plan.dtype), vector_size = wide_vector_size(width);
  const int64_t slice_bytes = plan.features * width;
  // Short segments make much of the traffic writes. Those are slow where blocks share a sector,
  // which only the staged kernel makes up for.
  const bool writes_much = partition.size < int64_t{3} * partition.segments;
  const bool staged = slice_bytes < kMinDirectSliceBytes ||
                      (writes_much && slice_bytes % kSectorBytes != 0) ||
                      common_alignment(slice_bytes, plan.source, plan.result) < vector_size * width;
  int64_t slots, max_slots = kMaxPieceSlots;
  if (staged) {
    const int64_t max_lanes = max_staged_lanes(width);
    const bool is_whole = plan.features <= max_lanes;
    plan.lanes = is_whole ? static_cast<int>(plan.features) : lanes_for(plan.features, max_lanes);
    // Parts are copied in whole vectors, which must not overlap.
    const int64_t apart = plan.lanes * width + kVectorBytes - width;
    const int64_t pitch = apart + ((slice_bytes - apart) & (kVectorBytes - 1));
    plan.stage_pitch = static_cast<int>(is_whole ? slice_bytes : pitch);
    slots = (plan.features == 1 ? packed_bytes(width) : staged_bytes(width)) / plan.stage_pitch;
    max_slots = least(kMaxStagedBytes / plan.stage_pitch, max_slots);
  } else {
    plan.lanes = lanes_for(plan.features / vector_size, kMaxDirectLanes);
    if (writes_much) plan.lanes = round_up(plan.lanes, kSectorBytes / (vector_size * width));
    const int64_t groups = kPortionThreads / plan.lanes;
    slots = groups * kDirectBytes / (kPortionThreads * vector_size * width);
  }
  using enum ReduceSegmentsPlan::Kernel;
  plan.kernel = staged ? kStagedSlices : kWideSlices;
  plan.by_lanes = Divider(plan.lanes);
  plan.by_groups = Divider(kPortionThreads / plan.lanes);
  plan.num_parts =
      Divider(check_block_count(ceil_div(plan.features, plan.lanes * (staged ? 1 : vector_size))));
  return {slots, max_slots};
}

}  // namespace

void tune_for_cuda(RepeatInterleavePlan& plan) {
  // The output of one block. Each block scans a whole chunk of counts, which this much hides.
  constexpr int64_t kPieceBytes = 64 * 1024;
  // A small result is cut finer, into this many pieces, so that it still fills a GPU.
  constexpr int64_t kMinPieces = 512, kMinPieceBytes = 8 * 1024;
  // The shared memory for a chunk's counts and its narrow slices, before and after packing.
  constexpr int64_t kChunkBytes = 32 * 1024;

  const bool is_narrow = plan.slice_bytes < kVectorBytes;
  using enum RepeatInterleavePlan::Kernel;
  plan.kernel = is_narrow ? kNarrowSlices : kWideSlices;
  const int64_t slots =
      plan.cut_slices(std::clamp(plan.result_bytes / kMinPieces, kMinPieceBytes, kPieceBytes));
  const int64_t segment_bytes =
      sizeof(int32_t) + (is_narrow ? 2 * plan.slice_bytes : sizeof(uint16_t));
  cut(plan.partition, plan.slice_bytes, kMinChunkSegments,
      least<int64_t>(kChunkBytes / segment_bytes, kMaxChunkSegments), least(slots, kMaxPieceSlots));
}

void tune_for_cuda(ReduceSegmentsPlan& plan, Workspace& workspace) {
  // Every piece scans its whole chunk, so where a piece has few segments the chunks are shorter.
  constexpr int64_t kPiecesPerChunk = 16, kFewestChunkSegments = 256;

  Partition& partition = plan.partition;
  const auto [wanted_slots, max_slots] = choose_lanes(plan);

  // The workspace bounds the number of pieces. The table comes first, and has at most this much.
  const int64_t state_bytes = plan.features * accumulator_bytes(plan.dtype);
  const int64_t table_bytes = partition.segments <= kFewestChunkSegments
                                  ? 0
                                  : 4 * (partition.segments / kFewestChunkSegments + 3);
  const int64_t boundary_bytes = 2 * state_bytes + int64_t{sizeof(Crossing)};
  const int64_t room = most(workspace.size() / partition.rows - table_bytes, 0);
  const int64_t min_slots = ceil_div<int64_t>(partition.size, 1 + room / boundary_bytes);
  require(min_slots <= max_slots, "the workspace of ", workspace.size(),
          " bytes is too small; it should be 2% of the operand");

  const int64_t slots = std::clamp(wanted_slots, min_slots, max_slots);
  const int64_t segments_per_piece = slots * partition.segments / most(partition.size, 1);
  // More chunks than a block has threads would take another launch.
  const int64_t min_segments =
      std::clamp(most(kPiecesPerChunk * segments_per_piece,
                      ceil_div<int64_t>(partition.segments, kPortionThreads)),
                 kFewestChunkSegments, kMinChunkSegments);
  cut(partition, plan.features * width_of(plan.dtype), min_segments, kMaxChunkSegments, slots);

  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
  plan.num_boundaries = partition.rows * (partition.num_pieces - 1);
  plan.crossings = workspace.take<Crossing>(plan.num_boundaries * sizeof(Crossing));
  plan.states_before = workspace.take<std::byte>(2 * plan.num_boundaries * state_bytes);
  plan.states_after =
      plan.states_before ? plan.states_before + plan.num_boundaries * state_bytes : nullptr;
}

}  // namespace baracuda
