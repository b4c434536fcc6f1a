// Chooses the tiles of flip, repeat and repeat's gradient on the CPU.

#include "ops/tiles/rearrange.h"
#include "ops/tiles/sum_copies.h"

namespace baracuda {

void tune_for_cpu(RearrangePlan& plan, std::span<const Axis> axes, const Call& call) {
  // A loop over each row pays from this length on.
  constexpr int64_t kMinRowBytes = 64;
  // The shuffles are worked out for each byte of a tile, in every call.
  constexpr int kShuffledTileBytes = 4 * 1024;
  // A task rearranges a tile once for this much output, unless that leaves fewer tasks than this.
  constexpr int64_t kGroupBytes = 64 * 1024, kMinTasks = 512;

  const bool has_long_rows = axes.back().length * plan.unit_bytes >= kMinRowBytes;
  const int tile_bytes = has_long_rows ? kRearrangeTileBytes : kShuffledTileBytes;
  const TiledAxes tiled = make_tiling(axes, tile_bytes / plan.unit_bytes, call.needs_wide_index());
  plan.divide(tiled, std::clamp<int64_t>(plan.result_bytes / kMinTasks, tile_bytes, kGroupBytes));
  if (has_long_rows) plan.row_length = tiled.inner.empty() ? 1 : int(tiled.inner[0].length);

  using enum RearrangePlan::Kernel;
  plan.kernel = call.in_place            ? kExchangeTiles
                : plan.map.is_identity() ? kCopyTiles
                : has_long_rows          ? kGatherRows
                                         : kShuffleTiles;
}

void tune_for_cpu(SumCopiesPlan& plan, std::span<const Axis> axes, const Call& call) {
  // A constant and not the number of threads, so that the order of the additions is always the
  // same.
  constexpr int64_t kTasks = 64;
  // A shorter group is not worth its partial sum.
  constexpr int64_t kMinGroupBytes = 256 * 1024;

  const TiledAxes tiled =
      make_tiling(axes, sum_tile_elements(width_of(plan.dtype)), call.needs_wide_index());
  plan.kernel = SumCopiesPlan::Kernel::kSumTiles;
  plan.divide(tiled,
              plan.groups_for(tiled.tiling, least(kTasks, plan.source_bytes / kMinGroupBytes)));
}

}  // namespace baracuda
