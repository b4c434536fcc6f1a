#include "ops/segments/repeat_interleave.h"

namespace baracuda {
namespace {

// The output of one block. Each block scans a whole chunk of counts, which this much hides.
constexpr int64_t kCudaPieceBytes = 64 * 1024;
// A small result is cut finer, into this many pieces, so that it still fills a GPU.
constexpr int64_t kMinPieces = 512;
constexpr int64_t kMinPieceBytes = 8 * 1024;
// The shared memory for a chunk's counts and its narrow slices, before and after packing.
constexpr int64_t kChunkBytes = 32 * 1024;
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
    partition.cut_for_cuda(plan.slice_bytes, kMinCudaChunkRuns,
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

}  // namespace baracuda
