#include "ops/sort/sort.h"

namespace baracuda {

Planned<SortPlan> plan_unique(const Call& call) {
  SortPlan plan = {check_encoding(call)};
  const Array& x = call.operands[0];
  require(call.operands.size() == 2 && call.results.size() == 4,
          "there is no kernel that sorts with `where`, `index` or `inverse`");
  const int max_length = kMaxSortedBytes / ordinal_bytes(plan.key_bytes());
  require(0 < plan.length && plan.length <= max_length && plan.size <= kMaxSortedSize,
          "rows must have 1 to ", max_length, " elements and at most ", kMaxSortedSize,
          " slots, got ", x, " and ", call.results[0]);
  plan.is_signed = is_signed_integer(x.dtype);
  plan.levels = std::bit_width(plan.length - 1u);

  Planned<SortPlan> planned = {plan, {{plan.rows, plan.length}, SameBits::kOnEveryPlatform}};
  planned.summary.workspace_bytes = Workspace(call.results.back()).size();
  if (plan.rows == 0) return planned;
  call.platform == Platform::kCuda ? tune_for_cuda(planned) : tune_for_cpu(planned);
  return planned;
}

}  // namespace baracuda
