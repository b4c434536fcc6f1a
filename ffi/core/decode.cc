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
// The shared memory for a chunk's narrow slices, or for their sums.
constexpr int64_t kChunkBytes = 16 * 1024;
// The workspace's table has room for chunks of this length.
constexpr int64_t kMinChunkRuns = 32;
constexpr int64_t kCpuChunkRuns = 16 * 1024;

// Narrower slices than this cannot be read from global memory in whole sectors.
constexpr int64_t kMinDirectSliceBytes = 64;
// What each thread of the gradient adds up, when it reads global memory directly.
constexpr int64_t kDirectThreadBytes = 256;

int64_t chunk_runs_for(int64_t bytes_per_run) {
  return least<int64_t>(std::bit_floor(uint64_t(kChunkBytes / bytes_per_run)), kMaxChunkRuns);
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
  for (int64_t parts = fewest; parts <= 2 * fewest; parts += ceil_div<int64_t>(fewest, 4)) {
    const int64_t lanes = ceil_div(columns, parts);
    const double use = double(columns) / double(parts) * double(kCudaThreads / lanes);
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
  const bool is_narrow = slice_bytes < kMinDirectSliceBytes;
  partition.cut_counts(is_narrow ? chunk_runs_for(sum_bytes) : kMaxChunkRuns);
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());

  const int64_t boundary_bytes = 2 * sum_bytes + int64_t{sizeof(Crossing)};
  const int64_t max_pieces = 1 + workspace.left() / partition.rows / boundary_bytes;
  const int64_t min_slots = ceil_div<int64_t>(partition.size, max_pieces);
  require(min_slots <= kMaxPieceSlots / 2, "the workspace of ", workspace.size(),
          " bytes is too small; it should be 2% of the operand");

  // An odd number of slices for each thread spreads the threads over shared memory's banks.
  const int64_t staged_slots = kCudaThreads / plan.features * (least(128 / width, 64) - 1);
  plan.staged = is_narrow && staged_slots >= min_slots;
  plan.vector_size = 1;
  int64_t slots = staged_slots;
  if (plan.staged) {
    plan.lanes = static_cast<int>(plan.features);
  } else {
    const int alignment = common_alignment(slice_bytes, plan.source, plan.result);
    if (alignment >= segment_vector_size(width) * width)
      plan.vector_size = segment_vector_size(width);
    const int thread_bytes = plan.vector_size * width;
    plan.lanes = lanes_for(plan.features / plan.vector_size, least(512 / thread_bytes, 128));
    slots = kCudaThreads / plan.lanes * (kDirectThreadBytes / thread_bytes);
    // Making the pieces equal never adds one.
    slots = std::clamp<int64_t>(slots, min_slots, kMaxPieceSlots);
  }
  plan.by_groups = Divider(kCudaThreads / plan.lanes);
  partition.cut_slots(slots, kMaxShareRows);

  plan.num_boundaries = partition.rows * (partition.num_pieces - 1);
  plan.crossings = workspace.take<Crossing>(plan.num_boundaries * sizeof(Crossing));
  plan.sums_before = workspace.take<std::byte>(2 * plan.num_boundaries * sum_bytes);
  plan.sums_after = plan.sums_before ? plan.sums_before + plan.num_boundaries * sum_bytes : nullptr;
}

// A CPU task adds whole runs, and takes as many as fill a piece on average.
void plan_cpu_sums(SumSegmentsPlan& plan, Workspace& workspace) {
  Partition& partition = plan.partition;
  plan.vector_size = 1;
  plan.lanes = static_cast<int>(least(plan.features, kCpuPartFeatures));
  const int64_t slots = kCpuPieceBytes / (plan.lanes * width_of(plan.dtype));
  const int64_t runs = slots * partition.runs / most(partition.size, 1);
  partition.cut_counts(std::clamp(runs, 2 * kMinChunkRuns, kCpuChunkRuns));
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
    partition.cut_counts(plan.has_narrow_slices() ? chunk_runs_for(plan.slice_bytes)
                                                  : kMaxChunkRuns);
    partition.cut_slots(least(slots, kMaxPieceSlots), kMaxShareRows);
  } else {
    partition.cut_counts(kCpuChunkRuns);
    partition.cut_slots(slots, kMaxInt32);
  }
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
  plan.num_blocks = check_block_count(partition.num_shares * plan.num_parts.divisor);
  summary.kernel = plan.has_narrow_slices() ? "expand_narrow_slices" : "expand_wide_slices";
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
    summary.kernel = plan.staged ? "sum_staged_slices" : "sum_wide_slices";
    if (!plan.staged) summary.vector_bytes = plan.vector_size * width_of(plan.dtype);
  } else {
    plan_cpu_sums(plan, workspace);
    summary.kernel = "sum_runs";
  }
  plan.by_lanes = Divider(plan.lanes);
  plan.num_parts =
      Divider(check_block_count(ceil_div(plan.features, plan.lanes * plan.vector_size)));
  plan.num_blocks = check_block_count(plan.partition.num_shares * plan.num_parts.divisor);
  return {plan, summary};
}

}  // namespace baracuda
