#include "core/sum_copies.h"

#include "core/convert.h"

namespace baracuda {
namespace {

// These depend on the platform alone, so that the order of the additions does too.
struct Tuning {
  // Copies are split into groups to get this many blocks.
  int64_t blocks;
  // Tiles are halved, down to `min_tile_bytes`, while there are fewer than this many.
  int64_t min_blocks;
  int min_tile_bytes;
  // A shorter group is not worth its partial sum.
  int64_t min_group_bytes;
};
constexpr Tuning kCuda = {4096, 1000, 4 * 1024, 32 * 1024};
constexpr Tuning kCpu = {64, 1, 16 * 1024, 256 * 1024};

void plan_fold(std::span<const Axis> inner, SumCopiesPlan& plan) {
  std::vector<StridedAxis> kept, repeated;
  int64_t stride = 1;
  for (const auto& [length, kind] : inner) {
    (kind == AxisKind::kRepeated ? repeated : kept).push_back({length, stride});
    stride *= length;
  }
  plan.first_term = TileMap(kept);
  plan.next_term = TileMap(repeated);
  plan.num_terms = plan.tiling.max_big / plan.tiling.max_small;
  const bool has_row = !kept.empty() && kept[0].stride == 1;
  plan.row_length = has_row ? static_cast<int>(kept[0].length) : 1;
  plan.row_stride = kept.size() > has_row ? static_cast<int>(kept[has_row].stride) : 0;
}

}  // namespace

Planned<SumCopiesPlan> plan_sum_copies(const Call& call) {
  call.expect_arrays(1, 2);
  const Array &source = call.operands[0], &result = call.results[0];
  require(is_summand(source.dtype), "there is no kernel that adds ", source);
  std::vector<Axis> axes = repeated_axes(result, source);
  require(source.size() > 0 || result.size() == 0, source, " holds no copy of ", result);

  SumCopiesPlan plan = {};
  Summary summary = {"none", lengths_of(merge_axes(axes))};
  summary.workspace_bytes = check_workspace(call.results[1]);
  summary.set_accumulator(source.dtype);
  if (result.size() == 0) return {plan, summary};

  plan.dtype = real_part_of(source.dtype);
  const int width = width_of(plan.dtype);
  axes.push_back({width_of(source.dtype) / width, AxisKind::kKept});
  axes = merge_axes(axes);
  plan.source = source.data;
  plan.result = result.data;
  plan.source_bytes = source.bytes();
  plan.result_size = result.bytes() / width;

  const Tuning& tuning = call.on_cuda() ? kCuda : kCpu;
  const int64_t room = summary.workspace_bytes / (plan.result_size * accumulator_bytes(plan.dtype));
  for (int elements = sum_tile_elements(width);; elements /= 2) {
    const TiledAxes tiled = make_tiling(axes, elements, call.needs_wide_index());
    const int64_t tiles = tiled.tiling.num_tiles;
    const int64_t worthwhile = source.bytes() / tiles / tuning.min_group_bytes;
    plan.tiling = tiled.tiling;
    plan.groups =
        CopyGroups(plan.tiling.num_copies, std::min({tuning.blocks / tiles, worthwhile, room}));
    plan.num_blocks = plan.tiling.num_tiles * plan.groups.count.divisor;
    if (plan.num_blocks >= tuning.min_blocks || elements * width <= tuning.min_tile_bytes) {
      plan_fold(tiled.inner, plan);
      break;
    }
  }

  if (plan.groups.count.divisor > 1) {
    plan.partials = call.results[1].data;
    summary.kernel = "sum_tiles_in_groups";
  } else {
    summary.kernel = plan.tiling.num_copies > 1 ? "sum_tiles" : "fold_tiles";
  }
  return {plan, summary};
}

}  // namespace baracuda
