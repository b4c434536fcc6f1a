#include "core/rearrange.h"

namespace baracuda {
namespace {

// A small array is cut finer, into this many tiles, so that it still fills a GPU.
constexpr int64_t kMinTiles = 512;
constexpr int64_t kMinTileBytes = 4 * 1024;
// A block reads its tile once for this much output, or twice as much if rearranging it is costly.
// More would scatter the writes that are in flight.
constexpr int64_t kGroupBytes = 32 * 1024;
// A shorter band would leave threads idle.
constexpr int kMinBandBytes = 3 * 1024;
// On the CPU, a loop over each row pays from this length on.
constexpr int64_t kMinRowBytes = 64;

Bands cut_into_bands(const Tiling& tiling, const Axis& outermost) {
  const int all_steps = static_cast<int>(outermost.length);
  const int steps =
      ceil_div(all_steps, std::clamp(tiling.max_big / kMinBandBytes, 1, Bands::kMaxCount));
  const int size = steps * (tiling.max_big / all_steps);
  const int direction =
      outermost.kind == AxisKind::kReversed ? -1 : outermost.kind == AxisKind::kKept;
  return {ceil_div(all_steps, steps), size, direction * steps * (tiling.max_small / all_steps),
          round_up(size, kVectorBytes)};
}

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
  if (result.size() == 0) return {plan, {"none", {0}}};
  Summary summary = {"", lengths_of(merge_axes(axes))};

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
  plan.in_place = source.data != nullptr && source.data == result.data;
  require(!plan.in_place || source.size() == result.size(), "the result overlaps the operand");

  const bool has_long_rows = axes.back().length * plan.unit_bytes >= kMinRowBytes;
  int64_t tile_bytes = kRearrangeTileBytes;
  if (call.on_cuda()) {
    tile_bytes = std::clamp(result.bytes() / kMinTiles, kMinTileBytes, tile_bytes);
  } else if (!has_long_rows) {  // The shuffles are worked out for each byte of a tile.
    tile_bytes = kMinTileBytes;
  }
  const TiledAxes tiled =
      make_tiling(axes, static_cast<int>(tile_bytes / plan.unit_bytes), call.needs_wide_index());
  plan.tiling = tiled.tiling;
  plan.map = map_to_source(tiled.inner);
  if (has_long_rows) plan.row_length = tiled.inner.empty() ? 1 : int(tiled.inner[0].length);

  const bool is_cheap = call.on_cuda() && (plan.map.is_identity() ||
                                           (plan.unit_bytes >= 4 && tiled.inner.size() <= 2));
  plan.mostly_writes = is_cheap && plan.tiling.num_copies > (plan.map.is_identity() ? 1 : 4);
  const int64_t group_bytes =
      std::clamp(result.bytes() / kMinTiles, tile_bytes, is_cheap ? kGroupBytes : 2 * kGroupBytes);
  const int64_t group_size = group_bytes / (plan.tiling.max_big * plan.unit_bytes);
  plan.groups =
      CopyGroups(plan.tiling.num_copies, ceil_div<int64_t>(plan.tiling.num_copies, group_size));
  plan.num_blocks = plan.tiling.num_tiles * plan.groups.count.divisor;

  // The map bounds the speed where a byte takes several of its terms for each time it is written.
  const bool map_is_costly =
      plan.unit_bytes == 1 && tiled.inner.size() > size_t{2} * plan.tiling.num_copies;
  if (call.on_cuda() && map_is_costly && !plan.in_place && plan.groups.count.divisor == 1) {
    plan.bands = cut_into_bands(plan.tiling, tiled.inner.back());
  }

  if (plan.map.is_identity()) {
    summary.kernel = "copy_tiles";
  } else if (call.on_cuda()) {
    summary.kernel = plan.bands.count > 1 ? "gather_bands" : "gather_tiles";
  } else {
    summary.kernel = has_long_rows ? "gather_rows" : "shuffle_tiles";
  }
  return {plan, summary};
}

}  // namespace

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
