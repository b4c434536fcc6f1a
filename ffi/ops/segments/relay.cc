#include "ops/segments/relay.h"

namespace baracuda {

Summary RelayPlan::check_arrays(const Call& call, int count) {
  const bool has_starts = call.integer("starts");
  call.expect_arrays(count + 1 + has_starts, 2);
  const Array &x = call.operands[0], &last = call.operands[count - 1],
              &counts = call.operands[count];
  expect_type("the second operand", last, x.dtype, x.shape);
  expect_type("the result", call.results[0], x.dtype, x.shape);
  const Expansion expansion =
      check_segments(x, call.integer("features"), counts, has_starts ? &counts + 1 : nullptr);
  describe_arrays(expansion, x, call.results[0]);
  second_source = last.data;
  operands = count;

  Summary summary = {{partition.rows, partition.size, expansion.features},
                     SameBits::kOnEveryPlatform};
  summary.workspace_bytes = Workspace(call.results[1]).size();
  return summary;
}

}  // namespace baracuda
