#include "core/decode.h"

#include "core/convert.h"

namespace baracuda {
namespace {

// The output of one block. Each block scans a whole chunk of counts, which this much hides.
constexpr int64_t kCudaPieceBytes = 64 * 1024;
constexpr int64_t kCpuPieceBytes = 256 * 1024;
// A small result is cut finer, into this many pieces, so that it still fills a GPU.
constexpr int64_t kMinPieces = 512;
constexpr int64_t kMinPieceBytes = 8 * 1024;
// The shared memory for a chunk's counts and its narrow slices, before and after packing.
constexpr int64_t kChunkBytes = 32 * 1024;
// One long run makes the counts seem larger than most are, and shorter chunks would then be many.
constexpr int64_t kMinCudaChunkRuns = 896;
// The part of a piece that is left for a chunk's counts being larger than the mean.
constexpr double kSlack = 0.125;
// The workspace's table has room for chunks of half this length.
constexpr int64_t kMinCpuChunkRuns = 64;
constexpr int64_t kCpuChunkRuns = 16 * 1024;

// Blocks walk whole rows only where there are a few for each block that runs at once.
constexpr int64_t kMinWalkedRows = 2000;
constexpr int64_t kFewBytesPerRun = 24;

// Narrower slices than this waste much of the sectors that they touch in global memory.
constexpr int64_t kMinDirectSliceBytes = 192;
// What a block of the gradient adds up from shared memory, and the most that it can. Two-byte terms
// take more instructions for each byte, and do better with one more block beside them.
constexpr int64_t staged_bytes(int width) { return width > 2 ? 34 * 1024 : 252 * kShareThreads; }
constexpr int64_t kMaxStagedBytes = 60 * 1024;
// And from global memory.
constexpr int64_t kDirectBytes = 96 * 1024;
// Wider parts would leave a piece too few slots for what its partial sums cost.
constexpr int64_t max_staged_lanes(int width) {
  return width == 2 ? kShareThreads : least(384 / width, 96);
}
constexpr int64_t kMaxDirectLanes = 16;

// Where a row has several chunks, most of them are made to nearly fill whole pieces. A single chunk
// needs no table, which is worth scanning it again for each of a few pieces.
void cut_for_cuda(Partition& partition, int64_t slice_bytes, int64_t max_runs, int64_t max_slots) {
  const int64_t size = most(partition.size, 1);
  const double runs_per_piece = double(max_slots) * most(partition.runs, 1) / double(size);
  const double pieces = std::ceil(kMinCudaChunkRuns / runs_per_piece + kSlack) - kSlack;
  const auto runs =
      int64_t(std::clamp<double>(pieces * runs_per_piece, kMinCudaChunkRuns, max_runs));
  partition.cut_counts(partition.runs <= 2 * runs ? max_runs : runs);
  // Short runs leave a chunk few slots, and smaller pieces leave room for more blocks.
  const int64_t chunk_slots =
      int64_t{partition.size} * partition.chunk_runs / most(partition.runs, 1);
  const bool has_chunks = partition.num_chunks > 1;
  if (has_chunks) max_slots = least(max_slots, most(chunk_slots * 3 / 2, kMaxChunkRuns));
  partition.cut_slots(max_slots, kMaxShareRows);

  // Filling the table reads the counts a second time, which matters if they are much of the data.
  const bool table_is_costly =
      has_chunks && !partition.counts.shared && slice_bytes < kVectorBytes &&
      (int64_t{partition.runs} + partition.size) * slice_bytes < kFewBytesPerRun * partition.runs;
  partition.walks_rows = table_is_costly && partition.rows >= kMinWalkedRows;
  if (partition.walks_rows) partition.num_shares = partition.rows;
}

// Hands out the workspace from the front.
class Workspace {
 public:
  explicit Workspace(const Array& array) : data_(array.data), size_(check_workspace(array)) {}

  int64_t size() const { return size_; }
  int64_t left() const { return size_ - used_; }

  template <class T>
  T* take(int64_t bytes) {
    require(bytes <= left(), "the workspace must hold at least ", used_ + bytes, " bytes, got ",
            size_);
    std::byte* taken = data_ ? data_ + used_ : nullptr;
    used_ = least(round_up(used_ + bytes, 8), size_);
    return reinterpret_cast<T*>(taken);
  }

 private:
  std::byte* data_;
  int64_t size_;
  int64_t used_ = 0;
};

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
      partition.runs <= kMinCudaChunkRuns ? 0 : 4 * (partition.runs / kMinCudaChunkRuns + 3);
  const int64_t boundary_bytes = 2 * sum_bytes + int64_t{sizeof(Crossing)};
  const int64_t room = most(workspace.size() / partition.rows - table_bytes, 0);
  const int64_t min_slots = ceil_div<int64_t>(partition.size, 1 + room / boundary_bytes);

  const int vector_size = segment_vector_size(width);
  plan.staged = slice_bytes < kMinDirectSliceBytes ||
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
    slots = staged_bytes(width) / plan.stage_pitch;
    max_slots = least(kMaxStagedBytes / plan.stage_pitch, max_slots);
  } else {
    plan.lanes = lanes_for(plan.features / vector_size, kMaxDirectLanes);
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
  cut_for_cuda(partition, slice_bytes, kMaxChunkRuns, slots);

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

Planned<DecodePlan> plan_decode(const Call& call) {
  call.expect_arrays(3, 2);
  const Array &x = call.operands[0], &result = call.results[0];
  const auto [checked, batch, features] = check_expansion(call, x, result, call.operands[1]);
  Workspace workspace(call.results[1]);

  DecodePlan plan = {checked, x.data, result.data, x.bytes()};
  Partition& partition = plan.partition;
  plan.fill = Fill::check(call.operands[2], x.dtype, batch);
  Summary summary = {"none", {partition.rows, partition.runs, features}};
  summary.workspace_bytes = workspace.size();
  if (result.size() == 0) return {plan, summary};

  plan.slice_bytes = features * width_of(x.dtype);
  plan.unit_bytes = common_alignment(plan.slice_bytes, x.data, result.data);
  const int64_t piece_bytes =
      call.on_cuda() ? std::clamp(result.bytes() / kMinPieces, kMinPieceBytes, kCudaPieceBytes)
                     : kCpuPieceBytes;
  const int64_t parts = ceil_div(plan.slice_bytes, piece_bytes);
  plan.part_bytes = static_cast<int>(
      parts == 1 ? plan.slice_bytes : round_up(ceil_div(plan.slice_bytes, parts), kVectorBytes));
  plan.by_part_bytes = Divider(plan.part_bytes);
  plan.num_parts = Divider(check_block_count(ceil_div(plan.slice_bytes, plan.part_bytes)));

  const int64_t slots = most(piece_bytes / plan.slice_bytes, 1);
  if (call.on_cuda()) {
    const int64_t run_bytes = 4 + (plan.has_narrow_slices() ? 2 * plan.slice_bytes : 2);
    cut_for_cuda(partition, plan.slice_bytes,
                 least<int64_t>(kChunkBytes / run_bytes, kMaxChunkRuns),
                 least(slots, kMaxPieceSlots));
  } else {
    partition.cut_counts(kCpuChunkRuns);
    partition.cut_slots(slots, kMaxInt32);
  }
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
  plan.num_blocks = check_block_count(partition.num_shares * plan.num_parts.divisor);
  summary.kernel = partition.walks_rows       ? "expand_narrow_rows"
                   : plan.has_narrow_slices() ? "expand_narrow_slices"
                                              : "expand_wide_slices";
  return {plan, summary};
}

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
