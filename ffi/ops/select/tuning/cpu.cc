#include "ops/select/select.h"

namespace baracuda {
namespace {

// Longer rows fill enough of a bit mask to be taken one by one.
constexpr int kMaxPackedLength = 48;
// A packed tile is padded first, so it has to stay in the first-level cache.
constexpr int64_t kMaxPackedRowBytes = 1024, kPackedTileBytes = 16 * 1024;
// So many rows keep the threads busy, and spare a chain's second reading of the mask.
constexpr int64_t kManyRows = 128;
constexpr int64_t kChainedTileBytes = 64 * 1024, kMaxTilesPerRow = 1024;

// A row of the result has `slices` slices.
template <class Plan>
void tune(Plan& plan, int64_t slices, Workspace& workspace) {
  const int64_t result_bytes = slices * plan.slice_bytes;
  const int64_t tiles = least((plan.length + result_bytes) / kChainedTileBytes, kMaxTilesPerRow);
  if (plan.length <= kMaxPackedLength && result_bytes <= kMaxPackedRowBytes &&
      plan.size <= kMaxPackedRowBytes) {
    plan.kernel = Plan::Kernel::kPackedRows;
    plan.rows_per_tile = int(least<int64_t>(kMaxListed / most(plan.length, 1),
                                            kPackedTileBytes / most(result_bytes, 1)));
  } else if (tiles < 2 || plan.rows >= kManyRows) {
    plan.kernel = Plan::Kernel::kEachRow;
  } else {
    plan.kernel = Plan::Kernel::kChainedTiles;
    plan.tile_length = int(ceil_div<int64_t>(plan.length, tiles));
    plan.tiles_per_row = Divider(tiles);
    plan.num_tiles = check_block_count(plan.rows * tiles);
    plan.workspace = workspace.take<uint64_t>(plan.num_tiles * sizeof(uint64_t));
  }
}

}  // namespace

void tune_for_cpu(SelectPlan& plan, Workspace& workspace) { tune(plan, plan.size, workspace); }

void tune_for_cpu(RestorePlan& plan, Workspace& workspace) { tune(plan, plan.length, workspace); }

}  // namespace baracuda
