#include "ops/segments/reduce_segments.h"

namespace baracuda {

Planned<ReduceSegmentsPlan> plan_sum_segments(const Call& call) {
  call.expect_arrays(2, 2);
  const Array &x = call.operands[0], &result = call.results[0];
  require(is_summand(x.dtype), "there is no kernel that adds ", x);
  const auto [checked, batch, features] = check_expansion(call, result, x, call.operands[1]);
  Workspace workspace(call.results[1]);

  ReduceSegmentsPlan plan = {{}, checked, real_part_of(x.dtype), x.data, result.data, x.bytes()};
  plan.features = features * (is_complex(x.dtype) ? 2 : 1);
  Summary summary = {{checked.rows, checked.segments, features}};
  summary.workspace_bytes = workspace.size();
  summary.adds_in_fixed_order(x.dtype);
  if (result.size() == 0) return {plan, summary};

  call.platform == Platform::kCuda ? tune_for_cuda(plan, workspace) : tune_for_cpu(plan, workspace);
  if (const int width = width_of(plan.dtype);
      plan.kernel == ReduceSegmentsPlan::Kernel::kWideSlices) {
    summary.vector_bytes = wide_vector_size(width) * width;
  }
  plan.num_blocks = check_block_count(plan.partition.num_portions * plan.num_parts.divisor);
  return {plan, summary};
}

}  // namespace baracuda
