#include "ops/sort/sort.h"

#include "base/require.h"

namespace baracuda {
namespace {

Planned<SortPlan> plan_sort(const Call& call, bool has_parts) {
  SortPlan plan = {{check_encoding(call, has_parts)}};
  require(plan.length > 0, "the rows of ", call.operands[0], " must have a key to sort");
  plan.is_masked = call.operands.size() == 3;
  plan.needs_index = call.integer("index");
  plan.needs_inverse = call.integer("inverse");
  plan.levels = std::bit_width(plan.length - 1u);

  Workspace workspace(call.results.back());
  Planned<SortPlan> planned = {plan, {{plan.rows, plan.length}, SameBits::kOnEveryPlatform}};
  if (has_parts) planned.summary.shape.push_back(plan.parts);
  planned.summary.workspace_bytes = workspace.size();
  if (plan.rows == 0) return planned;
  call.platform == Platform::kCuda ? tune_for_cuda(planned, workspace, call.device)
                                   : tune_for_cpu(planned, workspace);
  return planned;
}

}  // namespace

Planned<SortPlan> plan_unique(const Call& call) { return plan_sort(call, false); }

Planned<SortPlan> plan_unique_parts(const Call& call) { return plan_sort(call, true); }

}  // namespace baracuda
