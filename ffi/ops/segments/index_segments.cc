#include "ops/segments/index_segments.h"

namespace baracuda {

Planned<IndexSegmentsPlan> plan_segment_index(const Call& call) {
  call.expect_arrays(1, 3);
  const Array &ids = call.results[0], &positions = call.results[1];
  expect_type("ids", ids, DType::kInt32, ids.shape);
  expect_type("positions", positions, DType::kInt32, ids.shape);
  Workspace workspace(call.results[2]);

  IndexSegmentsPlan plan = {{},
                            check_segments(ids, 0, call.operands[0]).partition,
                            reinterpret_cast<int32_t*>(ids.data),
                            reinterpret_cast<int32_t*>(positions.data)};
  Partition& partition = plan.partition;
  Summary summary = {{partition.rows, partition.size}, SameBits::kOnEveryPlatform};
  summary.workspace_bytes = workspace.size();
  if (ids.size() == 0) return {plan, summary};

  plan.kernel = IndexSegmentsPlan::Kernel::kSlots;
  call.platform == Platform::kCuda ? tune_for_cuda(plan) : tune_for_cpu(plan, workspace);
  partition.chunk_table = workspace.take<int32_t>(partition.table_bytes());
  plan.num_blocks = check_block_count(partition.num_portions);
  return {plan, summary};
}

}  // namespace baracuda
