// `compress`, its gradient and `true_indices` on the CPU.
//
// A stretch of the mask becomes a list of places, and a second loop moves the listed slices.
// Threads take whole rows, or packed tiles of short ones. A few long rows are cut into tiles, which
// first count their masks, and then each move their slices and write an equal share of the padding.

#include "ops/select/select.h"

#include "cpu/flags.h"
#include "cpu/threads.h"
#include "ops/select/cpu/kept.h"

namespace baracuda::cpu {
namespace {

// Restoring clears a stretch before it writes the kept slices, so that has to stay in the cache.
constexpr int64_t kClearedBytes = 16 * 1024;

// Stands for the list 0, 1, 2 and so on.
struct InOrder {
  int operator[](int i) const { return i; }
};

// Copies slice `from[i]` of `source` to slice `to[i]` of `result`, for each `i` below `count`.
template <class From, class To>
void move_slices(const std::byte* source, From from, std::byte* result, To to, int count,
                 int64_t bytes) {
  if (bytes == 0 || bytes > 2 * kVectorBytes) {
    for (int i = 0; i < count; ++i) memcpy(result + to[i] * bytes, source + from[i] * bytes, bytes);
    return;
  }
  visit_width(least<int>(std::bit_floor(uint64_t(bytes)), kVectorBytes), [=]<class Unit>(Unit) {
    constexpr int64_t kUnit = sizeof(Unit);
    if (bytes == kUnit) {
      for (int i = 0; i < count; ++i)
        memcpy(result + to[i] * kUnit, source + from[i] * kUnit, kUnit);
      return;
    }
    // Two units that overlap cover a slice.
    for (int i = 0; i < count; ++i) {
      const std::byte* slice = source + from[i] * bytes;
      std::byte* slot = result + to[i] * bytes;
      memcpy(slot, slice, kUnit);
      memcpy(slot + bytes - kUnit, slice + bytes - kUnit, kUnit);
    }
  });
}

// Pads `count` slots from slot `first` of `row` on, with that row's value.
void pad(const SelectPlan& plan, int64_t row, int64_t first, int64_t count) {
  const void* fill = &plan.length;
  if (!plan.gives_places) fill = plan.fill.of_row(row);
  std::byte* slots = plan.result + (row * plan.size + first) * plan.slice_bytes;
  const int64_t bytes = count * plan.slice_bytes;
  visit_width(plan.width, [=]<class Element>(Element) {
    const Element value = *static_cast<const Element*>(fill);
    std::fill_n(reinterpret_cast<Element*>(slots), bytes / sizeof(Element), value);
  });
}

// Selects from the slices `begin` up to `end` of `row`, of which the first that is kept goes to
// `slot`. Returns the slot after the last, which may be beyond the size.
int select_range(const SelectPlan& plan, int64_t row, int64_t begin, int64_t end, int slot) {
  const uint8_t* mask = plan.mask_of(row);
  const int64_t bytes = plan.slice_bytes;
  for (int64_t first = begin; first < end; first += kMaxListed) {
    if (slot >= plan.size) return slot + count_flags(mask + first, end - first);
    const int length = int(least<int64_t>(kMaxListed, end - first));
    const KeptList kept(mask + first, length);
    const int moved = least(kept.count, plan.size - slot);
    std::byte* slots = plan.result + (row * plan.size + slot) * bytes;
    if (plan.gives_places) {
      std::transform(kept.places, kept.places + moved, reinterpret_cast<int32_t*>(slots),
                     [=](int place) { return int32_t(first) + place; });
    } else if (const std::byte* slices = plan.source + (row * plan.length + first) * bytes;
               kept.count == length) {
      memcpy(slots, slices, moved * bytes);
    } else {
      move_slices(slices, kept.places, slots, InOrder(), moved, bytes);
    }
    slot += kept.count;
  }
  return slot;
}

// Writes the slices `begin` up to `end` of `row`, of which the first that is kept is in `slot`.
void restore_range(const RestorePlan& plan, int64_t row, int64_t begin, int64_t end, int slot) {
  const int64_t bytes = plan.slice_bytes;
  const int64_t stretch = std::clamp<int64_t>(kClearedBytes / bytes, 1, kMaxListed);
  for (int64_t first = begin; first < end; first += stretch) {
    const int length = int(least(stretch, end - first));
    const KeptList kept(plan.mask_of(row) + first, length);
    slot = least(slot, plan.size);
    const int moved = least(kept.count, plan.size - slot);
    const std::byte* slots = plan.source + (row * plan.size + slot) * bytes;
    std::byte* slices = plan.result + (row * plan.length + first) * bytes;
    if (moved == length) {
      memcpy(slices, slots, length * bytes);
    } else {
      memset(slices, 0, length * bytes);
      move_slices(slots, InOrder(), slices, kept.places, moved, bytes);
    }
    slot += moved;
  }
}

int64_t row_bytes(const Selection& plan) {
  return plan.length + (int64_t{plan.length} + plan.size) * plan.slice_bytes + sizeof(int32_t);
}

template <class Visit>
void for_each_packed_tile(const Selection& plan, const Threads& threads, Visit visit) {
  const int64_t rows = plan.rows_per_tile;
  threads.for_each(ceil_div(plan.rows, rows), rows * row_bytes(plan), [&](int64_t tile) {
    visit(tile * rows, static_cast<int>(least(rows, plan.rows - tile * rows)));
  });
}

template <class Visit>
void for_each_chained_tile(const Selection& plan, const Threads& threads, Visit visit) {
  const int64_t tiles = plan.tiles_per_row.divisor;
  threads.for_each(plan.num_tiles, plan.tile_length, [&](int64_t tile) { count_tile(plan, tile); });
  threads.for_each(plan.rows, tiles, [&](int64_t row) { add_up_tiles(plan, row); });
  threads.for_each(plan.num_tiles, row_bytes(plan) / tiles,
                   [&](int64_t tile) { visit(ChainedTile(plan, tile)); });
}

void select_each_row(const SelectPlan& plan, const Threads& threads) {
  threads.for_each(plan.rows, row_bytes(plan), [&](int64_t row) {
    const int kept = plan.count[row] = select_range(plan, row, 0, plan.length, 0);
    if (kept < plan.size) pad(plan, row, kept, plan.size - kept);
  });
}

void select_packed_rows(const SelectPlan& plan, const Threads& threads) {
  for_each_packed_tile(plan, threads, [&](int64_t first_row, int rows) {
    const int alike = plan.fill.row_stride == 0 ? rows : 1;
    for (int row = 0; row < rows; row += alike) pad(plan, first_row + row, 0, alike * plan.size);
    const PackedList kept(plan, first_row, rows, plan.count + first_row);
    std::byte* slots = plan.result + first_row * plan.size * plan.slice_bytes;
    if (!plan.gives_places) {
      return move_slices(plan.source + first_row * plan.length * plan.slice_bytes, kept.full, slots,
                         kept.compact, kept.count, plan.slice_bytes);
    }
    const Divider by_length = plan.by_length;
    for (int i = 0; i < kept.count; ++i) {
      uint32_t place = kept.full[i];
      reinterpret_cast<int32_t*>(slots)[kept.compact[i]] = by_length.take_digit(place);
    }
  });
}

void select_chained_tiles(const SelectPlan& plan, const Threads& threads) {
  for_each_chained_tile(plan, threads, [&](const ChainedTile& tile) {
    if (tile.number == 0) plan.count[tile.row] = tile.kept_in_row;
    if (tile.kept_before < plan.size) {
      select_range(plan, tile.row, tile.begin, tile.end, tile.kept_before);
    }
    const int64_t padding = plan.size - tile.kept_in_row, tiles = plan.tiles_per_row.divisor;
    const int64_t begin = padding * tile.number / tiles, end = padding * (tile.number + 1) / tiles;
    if (begin < end) pad(plan, tile.row, tile.kept_in_row + begin, end - begin);
  });
}

void restore_each_row(const RestorePlan& plan, const Threads& threads) {
  threads.for_each(plan.rows, row_bytes(plan),
                   [&](int64_t row) { restore_range(plan, row, 0, plan.length, 0); });
}

void restore_packed_rows(const RestorePlan& plan, const Threads& threads) {
  for_each_packed_tile(plan, threads, [&](int64_t first_row, int rows) {
    int32_t counts[kMaxListed];
    const PackedList kept(plan, first_row, rows, counts);
    std::byte* slices = plan.result + first_row * plan.length * plan.slice_bytes;
    memset(slices, 0, rows * plan.length * plan.slice_bytes);
    move_slices(plan.source + first_row * plan.size * plan.slice_bytes, kept.compact, slices,
                kept.full, kept.count, plan.slice_bytes);
  });
}

void restore_chained_tiles(const RestorePlan& plan, const Threads& threads) {
  for_each_chained_tile(plan, threads, [&](const ChainedTile& tile) {
    restore_range(plan, tile.row, tile.begin, tile.end, tile.kept_before);
  });
}

}  // namespace

void run(const SelectPlan& plan, const Threads& threads) {
  switch (plan.kernel) {
    case SelectPlan::Kernel::kEachRow:
      return select_each_row(plan, threads);
    case SelectPlan::Kernel::kPackedRows:
      return select_packed_rows(plan, threads);
    case SelectPlan::Kernel::kChainedTiles:
      return select_chained_tiles(plan, threads);
    default:
      no_such_kernel();
  }
}

void run(const RestorePlan& plan, const Threads& threads) {
  switch (plan.kernel) {
    case RestorePlan::Kernel::kEachRow:
      return restore_each_row(plan, threads);
    case RestorePlan::Kernel::kPackedRows:
      return restore_packed_rows(plan, threads);
    case RestorePlan::Kernel::kChainedTiles:
      return restore_chained_tiles(plan, threads);
    default:
      no_such_kernel();
  }
}

}  // namespace baracuda::cpu
