// Chooses how `unique` sorts its rows on CUDA.

#include "cuda/encode_elements.h"
#include "cuda/key_tiles.h"
#include "ops/sort/sort.h"
#include "ops/sort/tuning/cuda_passes.h"

namespace baracuda {
namespace {

// A radix sort takes keys of one or two bytes in so few passes that it wins in longer rows.
constexpr int kMaxSearchedNarrowKeys = 512;

// Dropping the repeats first pays where `size` promises that most keys are repeats. The threads of
// a shorter row would not read whole sectors.
bool suits_hashing(const SortPlan& plan) {
  constexpr int kMinLength = 65, kQuickNetwork = 512;
  if (plan.parts > 1 || (plan.equality.is_float && !plan.equality.equal_nan)) return false;
  if (plan.fits_network() && !plan.needs_places() && plan.length <= kQuickNetwork) return false;
  return kMinLength <= plan.length && plan.length <= kMaxShortSort && plan.size <= plan.length / 2;
}

// The network carries no places, so a search among the values finds them.
bool suits_network(const SortPlan& plan) {
  if (!plan.fits_network()) return false;
  if (!plan.needs_places()) return true;
  if (plan.equality.is_float && !plan.equality.equal_nan) return false;
  return plan.key_bytes() >= 4 || plan.length <= kMaxSearchedNarrowKeys;
}

void tune_network(Planned<SortPlan>& planned) {
  SortPlan& plan = planned.plan;
  planned.summary.vector_bytes = cuda::key_vector_bytes(plan);
  plan.kernel = SortPlan::Kernel::kPackedRows;
  plan.heads_per_round = cuda::heads_per_round(plan);
  // The rows, filled up to a power of two, have to fit in the block's registers as ordinals.
  const int64_t ordinals = cuda::kKeyTileBytes / ordinal_bytes(plan.key_bytes());
  plan.rows_per_tile =
      int(std::clamp<int64_t>(cuda::rows_that_fit(plan), 1, ordinals >> plan.levels));
}

// Its launches pay only for many keys. A row's cells should stay in the cache, and be no more than
// its keys.
void try_census(SortPlan& plan, Workspace::Span buffers, Workspace& workspace,
                const Device& device) {
  constexpr int64_t kMaxTableBytes = 16 << 20, kMaxSpreadBytes = 4 << 20;
  constexpr int64_t kBlocksEach = 4, kKeysEach = 24'000;
  if (plan.equality.is_float || plan.rows * plan.length < kKeysEach * device.multiprocessors)
    return;
  Census& census = plan.census;
  census.cell_words = plan.needs_index ? 2 : 1;
  const int64_t cell_bytes = census.cell_words * sizeof(uint32_t);
  census.capacity =
      least<int64_t>(least(buffers.bytes / plan.rows, kMaxTableBytes) / cell_bytes, plan.length);
  // Two atomics for each key cost as much as the passes over narrow ones.
  if (plan.needs_index && plan.parts * plan.key_bytes() <= 4)
    census.capacity = least(census.capacity, Census::kNear);
  census.spread = least(buffers.bytes, kMaxSpreadBytes) / plan.rows / sizeof(uint32_t);
  census.blocks = kBlocksEach * device.multiprocessors;
  census.table = reinterpret_cast<uint32_t*>(buffers.data);
  census.box = workspace.take<Census::Box>(sizeof(Census::Box));
  const int64_t tiles = plan.rows * ceil_div(census.capacity, Census::kTileCells);
  census.statuses = workspace.take<uint64_t>((1 + tiles) * sizeof(uint64_t));
}

// It takes a block for each bin of each row, and saves too few passes over narrower keys.
bool suits_shortcut(const SortKeys& keys, const Device& device) {
  constexpr int64_t kBins = Passes::kShortcutBins, kBlocksEach = 8;
  return keys.parts == 1 && keys.word_bytes() == 8 &&
         keys.length < kBins * Passes::kMaxShortcutBin &&
         keys.rows * kBins <= kBlocksEach * device.multiprocessors;
}

void lay_out_long_rows(SortPlan& plan, Workspace& workspace, const Device& device) {
  const SortKeys keys = plan.sort_keys();
  if (plan.needs_inverse) plan.windows = cut_windows(keys, device);
  plan.passes.tries_shortcut = suits_shortcut(keys, device);
  take_buffers(plan.passes, keys, plan.windows, workspace);
  const Workspace::Span buffers = workspace.since(0);
  take_tables(plan.passes, keys, workspace, device);
  take_sizes(plan.windows, keys, workspace);
  try_census(plan, buffers, workspace, device);
  if (plan.parts == 1) {
    plan.heads_per_round = cuda::heads_per_round(plan);
    // Few keys are encoded sooner in smaller tiles.
    constexpr int64_t kSmallTile = 2048;
    plan.cut_into_chains(fills_device(keys, device) ? cuda::tile_capacity(plan) : kSmallTile,
                         cuda::kKeyAlignment, workspace);
  }
  plan.cleared = workspace.since(buffers.bytes);
  if (plan.parts > 1) plan.workspace = workspace.take<uint64_t>(cuda::element_status_bytes(plan));

  plan.windows.places = plan.passes.places[0];
  plan.windows.pairs = reinterpret_cast<uint64_t*>(plan.passes.words[1]);
  plan.windows.pane_places = reinterpret_cast<uint16_t*>(plan.passes.places[0]);
  plan.windows.verdict = plan.census.verdict();
}

}  // namespace

void tune_for_cuda(Planned<SortPlan>& planned, Workspace& workspace, const Device& device) {
  SortPlan& plan = planned.plan;
  planned.summary.vector_bytes = plan.key_bytes();
  if (suits_hashing(plan)) {
    plan.kernel = SortPlan::Kernel::kHashedRows;
    return;
  }
  if (suits_network(plan)) return tune_network(planned);
  if (plan.length <= kMaxShortSort) {
    plan.kernel = SortPlan::Kernel::kPackedByDigits;
    return;
  }
  plan.kernel = SortPlan::Kernel::kByDigit;
  plan.merge_parts();
  plan.passes.gives_words = plan.parts == 1;
  plan.passes.gives_places = plan.needs_places() || plan.parts > 1;
  cut_digits(plan.passes, plan.parts * plan.merged, 8 * plan.fill.width, 8);
  if (plan.merged > 1) {
    for (Digit& digit : plan.passes.digits)
      digit.shift += 8 * plan.fill.width * std::exchange(digit.part, 0);
  }
  lay_out_long_rows(plan, workspace, device);
}

}  // namespace baracuda
