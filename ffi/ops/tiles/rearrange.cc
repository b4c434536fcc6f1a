#include "ops/tiles/rearrange.h"

namespace baracuda {
namespace {

// A small array is cut finer, into this many tiles, so that it still fills a GPU.
constexpr int64_t kMinTiles = 512;
constexpr int64_t kMinTileBytes = 4 * 1024;
// A block reads its tile once for this much output, or twice as much if rearranging it is costly.
// More would scatter the writes that are in flight.
constexpr int64_t kGroupBytes = 32 * 1024;
// Instructions for each byte moved: above the first they begin to show in the time, and above the
// second they bound it.
constexpr double kFreeInstructions = 5, kBoundingInstructions = 6.5;
// Six blocks of this size share a multiprocessor.
constexpr int64_t kMaxStagedBytes = 36 * 1024;
// On the CPU, a loop over each row pays from this length on.
constexpr int64_t kMinRowBytes = 64;

// One way to divide the work among blocks.
struct Division {
  TiledAxes tiled;
  CopyGroups groups;
  Bands bands = {};
};

Division divide(TiledAxes tiled, int64_t group_units) {
  const uint32_t copies = tiled.tiling.num_copies;
  const CopyGroups groups(copies, ceil_div<int64_t>(copies, group_units / tiled.tiling.max_big));
  return {std::move(tiled), groups};
}

Bands cut_into_bands(const TiledAxes& tiled, int wanted) {
  const auto [length, kind] = tiled.inner.back();
  const int all_steps = static_cast<int>(length), steps = ceil_div(all_steps, wanted);
  const int size = steps * (tiled.tiling.max_big / all_steps);
  const int direction = kind == AxisKind::kReversed ? -1 : kind == AxisKind::kKept;
  return {ceil_div(all_steps, steps), size,
          direction * steps * (tiled.tiling.max_small / all_steps), round_up(size, kVectorBytes)};
}

// Estimates what all CUDA threads execute together. An H100 gets through 22 million a microsecond.
double count_instructions(const Division& division, const Bands& bands, int unit_bytes) {
  constexpr int64_t kForBlock = 13'000, kForStoredSpan = 7'800, kWarpBytes = 512;
  const Tiling& tiling = division.tiled.tiling;
  const int64_t count = most(bands.count, 1), size = count > 1 ? bands.size : tiling.max_big;
  const int64_t mapped = round_up(size * unit_bytes, kWarpBytes) / unit_bytes;
  const int64_t gather = mapped * (2 * std::ssize(division.tiled.inner) + 4 * count);
  const int64_t for_tile = division.groups.count.divisor * (kForBlock + gather) +
                           tiling.num_copies * count * kForStoredSpan;
  return static_cast<double>(for_tile) * tiling.num_tiles;
}

// Narrow units with many axes in a tile take longer to map than to move. Bands share the map, a
// larger tile has room for more of them, and a smaller one turns a repeated axis into copies.
Division lighten(const Call& call, std::span<const Axis> axes, int unit_bytes, int64_t group_bytes,
                 Division best) {
  const auto moved = static_cast<double>(call.operands[0].bytes() + call.results[0].bytes());
  double fewest = count_instructions(best, {}, unit_bytes);
  const auto consider = [&](const Division& division) {
    const bool has_bands = unit_bytes == 1 && division.groups.count.divisor == 1;
    for (int count = 1; count <= (has_bands ? Bands::kMaxCount : 1); ++count) {
      const Bands bands = count > 1 ? cut_into_bands(division.tiled, count) : Bands{};
      if (const double cost = count_instructions(division, bands, unit_bytes); cost < fewest) {
        fewest = cost;
        best = {division.tiled, division.groups, bands};
      }
    }
  };

  if (fewest > kFreeInstructions * moved) consider(Division(best));
  if (fewest <= kBoundingInstructions * moved || group_bytes < kMaxTileElements) return best;
  for (const int bytes : {kMaxTileElements, kRearrangeTileBytes / 2, kRearrangeTileBytes / 4}) {
    TiledAxes tiled = make_tiling(axes, bytes / unit_bytes, call.needs_wide_index());
    if ((tiled.tiling.max_big + tiled.tiling.max_small) * unit_bytes > kMaxStagedBytes) continue;
    consider(divide(std::move(tiled), group_bytes / unit_bytes));
  }
  return best;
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
  TiledAxes tiled =
      make_tiling(axes, static_cast<int>(tile_bytes / plan.unit_bytes), call.needs_wide_index());
  plan.map = map_to_source(tiled.inner);
  const bool is_cheap = call.on_cuda() && (plan.map.is_identity() ||
                                           (plan.unit_bytes >= 4 && tiled.inner.size() <= 2));
  plan.mostly_writes = is_cheap && tiled.tiling.num_copies > (plan.map.is_identity() ? 1 : 4);

  const int64_t group_bytes =
      std::clamp(result.bytes() / kMinTiles, tile_bytes, is_cheap ? kGroupBytes : 2 * kGroupBytes);
  Division division = divide(std::move(tiled), group_bytes / plan.unit_bytes);
  if (call.on_cuda() && !is_cheap && !plan.in_place && plan.unit_bytes < 4) {
    division = lighten(call, axes, plan.unit_bytes, group_bytes, std::move(division));
    plan.map = map_to_source(division.tiled.inner);
  }
  const std::vector<Axis>& inner = division.tiled.inner;
  plan.tiling = division.tiled.tiling;
  plan.groups = division.groups;
  plan.bands = division.bands;
  plan.num_blocks = plan.tiling.num_tiles * plan.groups.count.divisor;
  if (has_long_rows) plan.row_length = inner.empty() ? 1 : int(inner[0].length);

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
