// Chooses how rows are sorted on CUDA, and lays out the passes over long ones.

#include "base/tunable.h"
#include "cuda/encode_elements.h"
#include "cuda/key_tiles.h"
#include "ops/sort/group.h"
#include "ops/sort/sort.h"

namespace baracuda {
namespace {

// A block that counts digits adds its tallies to the row's, so there are no more than fill a
// device.
#define kTallyBlocks tunable("TB", 396)

// Cuts the lowest `bits` of each part into as few equal digits as have up to `max_bits`.
void cut_digits(Passes& passes, int parts, int bits, int max_bits) {
  const int count = most(ceil_div(bits, max_bits), 1), each = ceil_div(bits, count);
  for (int part = parts - 1; part >= 0; --part) {
    for (int i = 0; i < count; ++i) {
      passes.digits[passes.count++] = {uint8_t(part), uint8_t(i * each),
                                       uint8_t(least(each, bits - i * each))};
    }
  }
  passes.bin_pairs = (1 << each) / 2 + 1;
}

// Takes the tables, and the buffers that the caller has not provided.
void lay_out(Passes& passes, const SortKeys& keys, bool has_places, Workspace& workspace) {
  const int64_t tiles = ceil_div<int64_t>(keys.length, Passes::kTileKeys);
  check_block_count(keys.rows * tiles);
  passes.tiles_per_row = Divider(tiles);
  passes.tallies_per_row = Divider(least(ceil_div<int64_t>(kTallyBlocks, keys.rows), tiles));

  const int64_t table_bytes =
      keys.rows * passes.count * passes.bin_pairs * int64_t{sizeof(uint64_t)};
  const int64_t row_bytes = keys.rows * int64_t{sizeof(Passes::RowState)};
  static_assert(sizeof(Passes::RowState) % sizeof(uint64_t) == 0);
  passes.rows = workspace.take<Passes::RowState>(row_bytes);
  passes.totals = workspace.take<uint32_t>(table_bytes);
  passes.statuses = workspace.take<uint64_t>(table_bytes * (tiles - 1));
  passes.cleared_bytes = row_bytes + table_bytes * tiles;

  const int64_t count = keys.rows * keys.length;
  for (int buffer = 0; buffer < least(passes.count, 2); ++buffer) {
    const bool has_words = buffer == 1 || passes.count > 2 || passes.gives_words;
    if (has_words) passes.words[buffer] = workspace.take<std::byte>(count * keys.word_bytes());
    if (passes.gives_places && (buffer == 1 || !has_places)) {
      passes.places[buffer] = workspace.take<int32_t>(count * sizeof(int32_t));
    }
  }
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

}  // namespace

void tune_for_cuda(Planned<SortPlan>& planned, Workspace& workspace) {
  SortPlan& plan = planned.plan;
  if (plan.fits_network()) return tune_network(planned);
  planned.summary.vector_bytes = plan.key_bytes();
  if (plan.length <= kMaxShortSort) {
    plan.kernel = SortPlan::Kernel::kPackedByDigits;
    return;
  }
  plan.kernel = SortPlan::Kernel::kByDigit;
  plan.passes.gives_words = plan.parts == 1;
  plan.passes.gives_places = plan.needs_places || plan.parts > 1;
  cut_digits(plan.passes, plan.parts, 8 * plan.key_bytes(), 8);
  lay_out(plan.passes, plan.sort_keys(), /*has_places=*/false, workspace);
  plan.statuses = workspace.take<uint64_t>(cuda::element_status_bytes(plan));
}

void tune_for_cuda(GroupPlan& plan, Workspace& workspace) {
  if (plan.keys.length <= kMaxShortSort) {
    plan.kernel = GroupPlan::Kernel::kPackedRows;
    return;
  }
  plan.kernel = GroupPlan::Kernel::kByDigit;
  plan.passes.gives_places = true;
  plan.passes.places[0] = plan.groups.order;
  cut_digits(plan.passes, 1, std::bit_width(most(plan.keys.limit, 1) - 1), Passes::kMaxDigitBits);
  lay_out(plan.passes, plan.keys, /*has_places=*/true, workspace);
}

}  // namespace baracuda
