#include "ops/segments/repeat_interleave.h"

namespace baracuda {

int64_t RepeatInterleavePlan::cut_slices(int64_t piece_bytes) {
  const int64_t parts = ceil_div(slice_bytes, piece_bytes);
  part_bytes = static_cast<int>(parts == 1 ? slice_bytes
                                           : round_up(ceil_div(slice_bytes, parts), kVectorBytes));
  by_part_bytes = Divider(part_bytes);
  num_parts = Divider(check_block_count(ceil_div(slice_bytes, part_bytes)));
  return most(piece_bytes / slice_bytes, 1);
}

Planned<RepeatInterleavePlan> plan_repeat_interleave(const Call& call) {
  call.expect_arrays(3, 2);
  const Array &x = call.operands[0], &result = call.results[0];
  const auto [checked, batch, features] = check_expansion(call, x, result, call.operands[1]);
  Workspace workspace(call.results[1]);

  RepeatInterleavePlan plan = {{}, checked, x.data, result.data, x.bytes(), result.bytes()};
  Partition& partition = plan.partition;
  plan.fill = Fill::check(call.operands[2], x.dtype, batch);
  Summary summary = {{partition.rows, partition.segments, features}, SameBits::kOnEveryPlatform};
  summary.workspace_bytes = workspace.size();
  if (result.size() == 0) return {plan, summary};

  plan.slice_bytes = features * width_of(x.dtype);
  plan.unit_bytes = common_alignment(plan.slice_bytes, x.data, result.data);
  call.platform == Platform::kCuda ? tune_for_cuda(plan) : tune_for_cpu(plan);
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
  plan.num_blocks = check_block_count(partition.num_portions * plan.num_parts.divisor);
  return {plan, summary};
}

}  // namespace baracuda
