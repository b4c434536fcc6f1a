// Chooses the tiles of flip and repeat on CUDA. The constants were tuned on an H100, against the
// tables and the sweep of `python -m benchmarks`.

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
// Memory takes writes faster from a few blocks than from many. So blocks that do little but write
// reserve this much shared memory, whatever they use. That is so from this many rearranged copies
// on.
constexpr int kWriterBytes = 54 * 1024, kMinWriterCopies = 5;

Bands cut_into_bands(const TiledAxes& tiled, int wanted) {
  const auto [length, kind] = tiled.inner.back();
  const int all_steps = static_cast<int>(length), steps = ceil_div(all_steps, wanted);
  const int size = steps * (tiled.tiling.max_big / all_steps);
  const int direction = kind == AxisKind::kReversed ? -1 : kind == AxisKind::kKept;
  return {ceil_div(all_steps, steps), size,
          direction * steps * (tiled.tiling.max_small / all_steps), round_up(size, kVectorBytes)};
}

// Estimates what all threads execute together. An H100 gets through 22 million a microsecond.
double count_instructions(const RearrangePlan& plan, const TiledAxes& tiled) {
  // What the threads of a block spend on its set-up, and on that of each span that it stores.
  constexpr int64_t kForBlock = 13'000, kForStoredSpan = 7'800;
  // For each unit: evaluating the map along one axis, and moving the unit of one band.
  constexpr int64_t kForAxis = 2, kForMove = 4;
  // A warp maps this much at a time, also at the end of a tile.
  constexpr int64_t kWarpBytes = 512;
  const Tiling& tiling = plan.tiling;
  const int64_t bands = most(plan.bands.count, 1),
                size = bands > 1 ? plan.bands.size : tiling.max_big;
  const int64_t mapped = round_up(size * plan.unit_bytes, kWarpBytes) / plan.unit_bytes;
  const int64_t gather = mapped * (kForAxis * std::ssize(tiled.inner) + kForMove * bands);
  const int64_t for_tile =
      plan.groups.count.divisor * (kForBlock + gather) + tiling.num_copies * bands * kForStoredSpan;
  return static_cast<double>(for_tile) * tiling.num_tiles;
}

// Narrow units with many axes in a tile take longer to map than to move. This tries the remedies
// and keeps the plan of fewest instructions: bands share one evaluation of the map, a larger tile
// has room for more bands, and a smaller one turns a repeated axis into copies, which need no map.
void lighten(RearrangePlan& best, const TiledAxes& usual, std::span<const Axis> axes,
             int64_t group_bytes) {
  const int unit_bytes = best.unit_bytes;
  const auto moved = static_cast<double>(best.source_bytes + best.result_bytes);
  double fewest = count_instructions(best, usual);
  const auto consider = [&](const TiledAxes& tiled) {
    RearrangePlan plan = best;
    plan.divide(tiled, group_bytes);
    const bool has_bands = unit_bytes == 1 && plan.groups.count.divisor == 1;
    for (int count = 1; count <= (has_bands ? Bands::kMaxCount : 1); ++count) {
      plan.bands = count > 1 ? cut_into_bands(tiled, count) : Bands{};
      if (const double cost = count_instructions(plan, tiled); cost < fewest) {
        fewest = cost;
        best = plan;
      }
    }
  };

  if (fewest > kFreeInstructions * moved) consider(usual);
  if (fewest <= kBoundingInstructions * moved || group_bytes < kMaxTileElements) return;
  for (const int bytes : {kMaxTileElements, kRearrangeTileBytes / 2, kRearrangeTileBytes / 4}) {
    const TiledAxes tiled = make_tiling(axes, bytes / unit_bytes, usual.tiling.wide_index);
    if ((tiled.tiling.max_big + tiled.tiling.max_small) * unit_bytes <= kMaxStagedBytes)
      consider(tiled);
  }
}

}  // namespace

void tune_for_cuda(RearrangePlan& plan, std::span<const Axis> axes, const Call& call) {
  const int64_t even_bytes = plan.result_bytes / kMinTiles;
  const int64_t tile_bytes = std::clamp<int64_t>(even_bytes, kMinTileBytes, kRearrangeTileBytes);
  const TiledAxes tiled =
      make_tiling(axes, static_cast<int>(tile_bytes / plan.unit_bytes), call.needs_wide_index());
  plan.divide(tiled, std::clamp(even_bytes, tile_bytes, kGroupBytes));

  const bool is_narrow = plan.unit_bytes < 4, only_copies = plan.map.is_identity();
  if (only_copies || (!is_narrow && tiled.inner.size() <= 2)) {  // Rearranging is cheap.
    if (plan.tiling.num_copies >= (only_copies ? 2 : kMinWriterCopies))
      plan.reserved_bytes = kWriterBytes;
  } else {
    const int64_t group_bytes = std::clamp(even_bytes, tile_bytes, 2 * kGroupBytes);
    plan.divide(tiled, group_bytes);
    if (is_narrow && !call.in_place) lighten(plan, tiled, axes, group_bytes);
  }
  using enum RearrangePlan::Kernel;
  plan.kernel = call.in_place          ? kExchangeTiles
                : plan.bands.count > 1 ? kRearrangeBands
                                       : kRearrangeTiles;
}

}  // namespace baracuda
