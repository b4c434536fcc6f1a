#include "ops/segments/sum_segments.h"

#include "base/convert.h"

namespace baracuda {
namespace {

// The workspace's table has room for chunks of half this length.
constexpr int64_t kMinCpuChunkRuns = 64;

// Every piece scans its whole chunk, so where a piece has few runs the chunks are shorter.
constexpr int64_t kPiecesPerChunk = 16;
constexpr int64_t kFewestChunkRuns = 256;

constexpr int kSectorBytes = 32;
// Narrower slices than this waste much of the sectors that they touch in global memory.
constexpr int64_t kMinDirectSliceBytes = 192;
// What a block adds up from shared memory. Two-byte terms take more instructions for each byte, and
// do better with more blocks beside them.
constexpr int64_t staged_bytes(int width) { return width > 2 ? 34 * 1024 : 252 * kShareThreads; }
// One feature is dealt out in an odd number of vectors for each thread, and may start within one.
constexpr int64_t packed_bytes(int width) {
  return ((width > 2 ? 17 : 13) * kShareThreads - 1) * kVectorBytes;
}
constexpr int64_t kMaxStagedBytes = 60 * 1024;
// What a block adds up from global memory.
constexpr int64_t kDirectBytes = 96 * 1024;
// Wider parts would leave a piece too few slots for what its partial sums cost.
constexpr int64_t max_staged_lanes(int width) {
  return width == 1 ? 96 : least(512 / width, kShareThreads);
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
    const double use = double(columns) / double(parts) * double(kShareThreads / lanes);
    if (use > 1.1 * best_use) {
      best = static_cast<int>(lanes);
      best_use = use;
    }
  }
  return best;
}

void plan_cuda_sums(SumSegmentsPlan& plan, Workspace& workspace) {
  Partition& partition = plan.partition;
  const int width = width_of(plan.dtype);
  const int64_t sum_bytes = plan.features * accumulator_bytes(plan.dtype);
  const int64_t slice_bytes = plan.features * width;

  // The table comes first, and has at most this much.
  const int64_t table_bytes =
      partition.runs <= kFewestChunkRuns ? 0 : 4 * (partition.runs / kFewestChunkRuns + 3);
  const int64_t boundary_bytes = 2 * sum_bytes + int64_t{sizeof(Crossing)};
  const int64_t room = most(workspace.size() / partition.rows - table_bytes, 0);
  const int64_t min_slots = ceil_div<int64_t>(partition.size, 1 + room / boundary_bytes);

  const int vector_size = segment_vector_size(width);
  // Short runs make much of the traffic writes. Those are slow where blocks share a sector, which
  // only the staged kernel makes up for.
  const bool writes_much = partition.size < int64_t{3} * partition.runs;
  plan.staged = slice_bytes < kMinDirectSliceBytes ||
                (writes_much && slice_bytes % kSectorBytes != 0) ||
                common_alignment(slice_bytes, plan.source, plan.result) < vector_size * width;
  const int thread_features = plan.staged ? 1 : vector_size;
  int64_t slots, max_slots = kMaxPieceSlots;
  if (plan.staged) {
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
    const int64_t groups = kShareThreads / plan.lanes;
    slots = groups * kDirectBytes / (kShareThreads * vector_size * width);
  }
  require(min_slots <= max_slots, "the workspace of ", workspace.size(),
          " bytes is too small; it should be 2% of the operand");
  slots = std::clamp(slots, min_slots, max_slots);
  plan.by_lanes = Divider(plan.lanes);
  plan.by_groups = Divider(kShareThreads / plan.lanes);
  plan.num_parts =
      Divider(check_block_count(ceil_div(plan.features, plan.lanes * thread_features)));
  const int64_t runs_per_piece = slots * partition.runs / most(partition.size, 1);
  // More chunks than a block has threads would take another launch.
  const int64_t min_runs = std::clamp(
      most(kPiecesPerChunk * runs_per_piece, ceil_div<int64_t>(partition.runs, kShareThreads)),
      kFewestChunkRuns, kMinCudaChunkRuns);
  partition.cut_for_cuda(slice_bytes, min_runs, kMaxChunkRuns, slots);

  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
  plan.num_boundaries = partition.rows * (partition.num_pieces - 1);
  plan.crossings = workspace.take<Crossing>(plan.num_boundaries * sizeof(Crossing));
  plan.sums_before = workspace.take<std::byte>(2 * plan.num_boundaries * sum_bytes);
  plan.sums_after = plan.sums_before ? plan.sums_before + plan.num_boundaries * sum_bytes : nullptr;
}

// A CPU task adds whole runs, and takes as many as fill a piece on average.
void plan_cpu_sums(SumSegmentsPlan& plan, Workspace& workspace) {
  Partition& partition = plan.partition;
  plan.lanes = static_cast<int>(least(plan.features, kCpuPartFeatures));
  plan.num_parts = Divider(check_block_count(ceil_div(plan.features, plan.lanes)));
  const int64_t slots = kCpuPieceBytes / (plan.lanes * width_of(plan.dtype));
  const int64_t runs = slots * partition.runs / most(partition.size, 1);
  partition.cut_counts(std::clamp(runs, kMinCpuChunkRuns, kCpuChunkRuns));
  partition.cut_slots(kMaxInt32, slots / most(partition.size, 1));
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
}

}  // namespace

Planned<SumSegmentsPlan> plan_sum_segments(const Call& call) {
  call.expect_arrays(2, 2);
  const Array &x = call.operands[0], &result = call.results[0];
  require(is_summand(x.dtype), "there is no kernel that adds ", x);
  const auto [checked, batch, features] = check_expansion(call, result, x, call.operands[1]);
  Workspace workspace(call.results[1]);

  SumSegmentsPlan plan = {checked, real_part_of(x.dtype), x.data, result.data, x.bytes()};
  plan.features = features * (is_complex(x.dtype) ? 2 : 1);
  Summary summary = {"none", {checked.rows, checked.runs, features}};
  summary.workspace_bytes = workspace.size();
  summary.set_accumulator(x.dtype);
  if (result.size() == 0) return {plan, summary};

  if (call.on_cuda()) {
    plan_cuda_sums(plan, workspace);
    summary.kernel = plan.partition.walks_rows ? "sum_staged_rows"
                     : plan.staged             ? "sum_staged_slices"
                                               : "sum_wide_slices";
    const int width = width_of(plan.dtype);
    if (!plan.staged) summary.vector_bytes = segment_vector_size(width) * width;
  } else {
    plan_cpu_sums(plan, workspace);
    summary.kernel = "sum_runs";
  }
  plan.num_blocks = check_block_count(plan.partition.num_shares * plan.num_parts.divisor);
  return {plan, summary};
}

}  // namespace baracuda
