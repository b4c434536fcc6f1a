#include "ops/sort/group.h"

#include "base/require.h"

namespace baracuda {

Planned<GroupPlan> plan_group_by(const Call& call) {
  const bool inverse = call.integer("inverse");
  call.expect_arrays(1, 3 + inverse);
  const Array &keys = call.operands[0], &counts = call.results[1];
  require(is_integer(keys.dtype), "`keys` must hold integers, got ", keys);
  require(keys.rank() > 0 && counts.rank() > 0, "`keys` and `counts` need an axis, got ", keys,
          " and ", counts);
  const Shape batch = keys.shape.first(keys.rank() - 1);
  const int64_t length = keys.shape.back(), num_groups = counts.shape.back();
  require(length <= kMaxInt32 && num_groups <= kMaxInt32, "the rows of ", keys, " and ", counts,
          " must be shorter than 2^31");
  const auto integers = [&](std::string_view name, size_t result, int64_t row) {
    expect_type(name, call.results[result], DType::kInt32, batch, {row});
    return reinterpret_cast<int32_t*>(call.results[result].data);
  };

  GroupPlan plan = {};
  plan.groups = {integers("order", 0, length), integers("counts", 1, num_groups),
                 inverse ? integers("inverse", 2, length) : nullptr, static_cast<int>(num_groups)};
  plan.keys = {keys.data, product(batch), static_cast<int>(length), 1, width_of(keys.dtype)};
  plan.needs_inverse = inverse;
  plan.keys.are_groups = true;
  // Read as unsigned, a narrow negative key could pass for a group.
  const int value_bits = least(8 * plan.keys.width - is_signed_integer(keys.dtype), 31);
  plan.keys.limit = static_cast<uint32_t>(least(num_groups, int64_t{1} << value_bits));

  Workspace workspace(call.results.back());
  Summary summary = {{plan.keys.rows, length}, SameBits::kOnEveryPlatform};
  summary.vector_bytes = plan.keys.width;
  summary.workspace_bytes = workspace.size();
  if (plan.keys.rows == 0) return {plan, summary};
  call.platform == Platform::kCuda ? tune_for_cuda(plan, workspace, call.device)
                                   : tune_for_cpu(plan, workspace);
  return {plan, summary};
}

}  // namespace baracuda
