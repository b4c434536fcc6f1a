// Cuts a selection into the blocks of its CUDA kernels. The constants were tuned on an H100,
// against the tables and the sweep of `python -m benchmarks`.

#include "cuda/sizes.h"
#include "ops/select/select.h"

namespace baracuda {
namespace {

// What a block of a chain should move, which has to pay for its look-back, and one of packed rows.
constexpr int64_t kChainedBytes = 96 * 1024, kPackedBytes = 72 * 1024;
// Where the kept slices crowd together, a tile may move so many times its share.
constexpr int64_t kMaxCrowding = 8;
constexpr int64_t kMaxPartBytes = 16 * 1024;
// The kept slices that a block lists at once. A row that has more than the last is faster as a
// chain.
constexpr int64_t kMinListLength = 4 * 1024, kMaxListLength = 12 * 1024, kMaxPackedList = 8 * 1024;
// A tile counts from the vector in which it starts.
constexpr int64_t kMaxSlices = kMaxTileSlices - kVectorBytes;
// What memory delivers at once.
constexpr int64_t kFetchedBytes = 2 * cuda::kSectorBytes;

int64_t fewest_tiles(const Selection& plan) {
  return ceil_div<int64_t>(most(plan.length, 1), kMaxSlices);
}

// The tiles of each row that the workspace has a status for.
int64_t tiles_with_status(const Selection& plan, const Workspace& workspace) {
  return (workspace.size() / int64_t{sizeof(uint64_t)} - 1) / plan.rows;
}

void cut_slices(Selection& plan, const Workspace& workspace) {
  plan.unit = common_alignment(plan.source, plan.result, plan.slice_bytes);
  int64_t parts = ceil_div(plan.slice_bytes, kMaxPartBytes);
  // Few slots of a long row leave no room for so many chains, and little to copy.
  if (fewest_tiles(plan) > 1)
    parts = least(parts, tiles_with_status(plan, workspace) / fewest_tiles(plan));
  parts = most(parts, 1);
  const int64_t units = ceil_div(plan.slice_bytes / plan.unit, parts);
  // Parts start on whole sectors where their slices do.
  plan.units_per_part =
      Divider(parts > 1 ? round_up(units, cuda::kSectorBytes / plan.unit) : units);
  plan.num_parts = Divider(check_block_count(
      ceil_div<int64_t>(plan.slice_bytes / plan.unit, plan.units_per_part.divisor)));
}

int64_t part_bytes(const Selection& plan) {
  return plan.slice_bytes > 0 ? int64_t{plan.units_per_part.divisor} * plan.unit : 0;
}

// Packs rows that move `row_bytes` and list `listed` slices each, if those are few enough.
bool pack_rows(Selection& plan, int64_t row_bytes, int64_t listed) {
  if (plan.num_parts.divisor > 1 || plan.length > kMaxSlices || listed > kMaxPackedList ||
      row_bytes > 2 * kPackedBytes) {
    return false;
  }
  // The rows of a shared mask are bounded only by the 32 bits of an offset into their tile.
  const int64_t fitting =
      plan.shared ? kMaxInt32 / most(plan.length * part_bytes(plan), 1)
                  : least(kMaxSlices / most(plan.length, 1), kMaxListLength / most(listed, 1));
  plan.rows_per_tile = static_cast<int>(
      std::clamp<int64_t>(kPackedBytes / most(row_bytes, 1), 1, least(fitting, kMaxTileRows)));
  plan.num_tiles = check_block_count(ceil_div(plan.rows, plan.rows_per_tile));
  return true;
}

// Cuts each part of each row into equal tiles of about `slices`, or as few as the workspace allows.
void chain_rows(Selection& plan, int64_t slices, Workspace& workspace) {
  const int64_t chains = plan.rows * plan.num_parts.divisor;
  const int64_t room = most(tiles_with_status(plan, workspace) / plan.num_parts.divisor, 1);
  int64_t tiles = least(ceil_div<int64_t>(plan.length, most(slices, 1)), room);
  tiles = most(tiles, fewest_tiles(plan));
  int64_t length = ceil_div<int64_t>(most(plan.length, 1), tiles);
  if (length > 16 * kVectorBytes) length = round_up(length, kVectorBytes);
  plan.tile_length = static_cast<int>(length);
  plan.tiles_per_row = Divider(ceil_div<int64_t>(plan.length, length));
  plan.num_tiles = check_block_count(chains * plan.tiles_per_row.divisor);
  if (plan.tiles_per_row.divisor == 1) return;
  plan.workspace = workspace.take<uint64_t>((1 + int64_t{plan.num_tiles}) * sizeof(uint64_t));
}

// The slices of a tile of a chain that moves so many bytes for each.
int64_t slices_per_tile(const Selection& plan, double slice_bytes) {
  return least(int64_t(kChainedBytes / slice_bytes),
               kMaxCrowding * kChainedBytes / (1 + 2 * part_bytes(plan)));
}

}  // namespace

void tune_for_cuda(SelectPlan& plan, Workspace& workspace) {
  // Without slots, there is only the mask to count.
  if (plan.size == 0 && !plan.gives_places) plan.slice_bytes = 0;
  cut_slices(plan, workspace);
  // `size` is all that is known of how many slices are kept.
  const int kept = least(plan.size, plan.length);
  const int64_t read = plan.gives_places ? 0
                                         : least(plan.length * part_bytes(plan),
                                                 kept * (part_bytes(plan) + kFetchedBytes));
  if (pack_rows(plan, plan.length + read + plan.size * part_bytes(plan), kept)) {
    plan.kernel = SelectPlan::Kernel::kPackedRows;
    const int mask_rows = plan.shared ? 1 : plan.rows_per_tile;
    plan.list_length =
        least<int>(most<int64_t>(mask_rows * kept, kMinListLength), mask_rows * plan.length);
    return;
  }
  plan.kernel = SelectPlan::Kernel::kChainedTiles;
  // Some tiles keep more than their share.
  const double length = most(plan.length, 1), listed = 1.1 * most(kept, 1) / length;
  const int64_t slices = slices_per_tile(plan, 1 + double(read + kept * part_bytes(plan)) / length);
  chain_rows(plan, least(slices, int64_t(kMaxListLength / listed)), workspace);
  plan.list_length = least<int>(
      std::clamp<int64_t>(int64_t(listed * plan.tile_length), kMinListLength, kMaxListLength),
      plan.tile_length);
  plan.padded_slots = static_cast<int>(most(kChainedBytes / most(part_bytes(plan), 1), 1));
  const int64_t padders = ceil_div<int64_t>(most(plan.size - plan.length, 0), plan.padded_slots);
  plan.padders_per_row = Divider(padders);
  plan.num_padders =
      check_block_count(plan.num_tiles + plan.rows * plan.num_parts.divisor * padders) -
      plan.num_tiles;
}

void tune_for_cuda(RestorePlan& plan, Workspace& workspace) {
  cut_slices(plan, workspace);
  const int64_t read = least(plan.size, plan.length);
  if (pack_rows(plan, plan.length + (read + plan.length) * part_bytes(plan), 0)) {
    plan.kernel = RestorePlan::Kernel::kPackedRows;
    return;
  }
  plan.kernel = RestorePlan::Kernel::kChainedTiles;
  chain_rows(plan,
             slices_per_tile(plan, 1 + (1 + double(read) / plan.length) * double(part_bytes(plan))),
             workspace);
}

}  // namespace baracuda
