#include "ops/tiles/sum_copies.h"

#include "base/reducers.h"
#include "base/require.h"

namespace baracuda {

void SumCopiesPlan::divide(const TiledAxes& tiled, CopyGroups copy_groups) {
  tiling = tiled.tiling;
  groups = copy_groups;
  num_blocks = tiling.num_tiles * groups.count.divisor;

  std::vector<StridedAxis> kept, repeated;
  int64_t stride = 1;
  for (const auto& [length, kind] : tiled.inner) {
    (kind == AxisKind::kRepeated ? repeated : kept).push_back({length, stride});
    stride *= length;
  }
  first_term = TileMap(kept);
  next_term = TileMap(repeated);
  num_terms = tiling.max_big / tiling.max_small;
  const bool has_row = !kept.empty() && kept[0].stride == 1;
  row_length = has_row ? static_cast<int>(kept[0].length) : 1;
}

Planned<SumCopiesPlan> plan_sum_copies(const Call& call) {
  call.expect_arrays(1, 2);
  const Array &source = call.operands[0], &result = call.results[0];
  require(is_summand(source.dtype), "there is no kernel that adds ", source);
  std::vector<Axis> axes = repeated_axes(result, source);
  require(source.size() > 0 || result.size() == 0, source, " holds no copy of ", result);

  SumCopiesPlan plan = {};
  Summary summary = {lengths_of(merge_axes(axes))};
  summary.index_bits = call.needs_wide_index() ? 64 : 32;
  summary.workspace_bytes = Workspace(call.results[1]).size();
  summary.adds_in_fixed_order(source.dtype);
  if (result.size() == 0) return {plan, summary};

  plan.dtype = real_part_of(source.dtype);
  const int width = width_of(plan.dtype);
  axes.push_back({width_of(source.dtype) / width, AxisKind::kKept});
  axes = merge_axes(axes);
  plan.source = source.data;
  plan.result = result.data;
  plan.source_bytes = source.bytes();
  plan.result_size = result.bytes() / width;
  plan.max_groups = summary.workspace_bytes / (plan.result_size * accumulator_bytes(plan.dtype));
  call.platform == Platform::kCuda ? tune_for_cuda(plan, axes, call)
                                   : tune_for_cpu(plan, axes, call);
  if (plan.has_partials()) plan.partials = call.results[1].data;
  return {plan, summary};
}

}  // namespace baracuda
