#include "ops/tiles/rearrange.h"

#include "base/require.h"

namespace baracuda {
namespace {

TileMap map_to_source(std::span<const Axis> inner) {
  std::vector<StridedAxis> axes;
  int64_t stride = 1;
  for (const auto& [length, kind] : inner) {
    if (kind == AxisKind::kRepeated) {
      axes.push_back({length, 0});
    } else {
      axes.push_back({length, kind == AxisKind::kReversed ? -stride : stride});
      stride *= length;
    }
  }
  if (axes.empty()) axes.push_back({1, 1});
  return TileMap(axes);
}

Planned<RearrangePlan> plan_rearrange(const Call& call, std::vector<Axis> axes) {
  const Array &source = call.operands[0], &result = call.results[0];
  RearrangePlan plan = {};
  Summary summary = {{0}, SameBits::kOnEveryPlatform, call.needs_wide_index() ? 64 : 32};
  if (result.size() == 0) return {plan, summary};
  require(!call.in_place || source.size() == result.size(), "the result overlaps the operand");
  summary.shape = lengths_of(merge_axes(axes));

  // An element's bytes are one more kept axis. The unit is what divides the innermost such run.
  axes.push_back({width_of(source.dtype), AxisKind::kKept});
  axes = merge_axes(axes);
  plan.unit_bytes = 1;
  if (axes.back().kind == AxisKind::kKept) {
    plan.unit_bytes = common_alignment(axes.back().length, source.data, result.data);
    axes.back().length /= plan.unit_bytes;
    axes = merge_axes(axes);
  }

  plan.source = source.data;
  plan.result = result.data;
  plan.source_bytes = source.bytes();
  plan.result_bytes = result.bytes();
  call.platform == Platform::kCuda ? tune_for_cuda(plan, axes, call)
                                   : tune_for_cpu(plan, axes, call);
  return {plan, summary};
}

}  // namespace

void RearrangePlan::divide(const TiledAxes& tiled, int64_t group_bytes) {
  tiling = tiled.tiling;
  map = map_to_source(tiled.inner);
  const int64_t copies_per_group = group_bytes / unit_bytes / tiling.max_big;
  groups = CopyGroups(tiling.num_copies, ceil_div<int64_t>(tiling.num_copies, copies_per_group));
  num_blocks = tiling.num_tiles * groups.count.divisor;
}

Planned<RearrangePlan> plan_flip(const Call& call) {
  call.expect_arrays(1, 1);
  const Array& x = call.operands[0];
  expect_type("result", call.results[0], x.dtype, x.shape);

  std::vector<Axis> axes;
  for (int64_t length : x.shape) axes.push_back({length, AxisKind::kKept});
  for (int64_t axis : call.integers("axes")) {
    require(-x.rank() <= axis && axis < 0, "`axes` must count from the end of ", x, ", got ", axis);
    AxisKind& kind = axes[x.rank() + axis].kind;
    require(kind == AxisKind::kKept, "`axes` names axis ", axis, " twice");
    kind = AxisKind::kReversed;
  }
  return plan_rearrange(call, std::move(axes));
}

Planned<RearrangePlan> plan_repeat(const Call& call) {
  call.expect_arrays(1, 1);
  return plan_rearrange(call, repeated_axes(call.operands[0], call.results[0]));
}

}  // namespace baracuda
